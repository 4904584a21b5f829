#pragma once

#include "launcher/engines/engine.h"

/* Its data is a struct bwrap_plan. */
extern const struct engine bwrap_engine;
