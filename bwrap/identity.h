/* The stages that decide who the command is: its user namespaces, ids and capabilities. */
#pragma once

#include "bwrap/plan.h"

int bwrap_map_ids(struct setup *setup);
int bwrap_enter_last_namespace(struct setup *setup);
int bwrap_set_capabilities(struct setup *setup);
