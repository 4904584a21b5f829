/* Builds the root as bubblewrap does, and enters it. A failure is worded as bubblewrap's. */
#pragma once

#include "bwrap/plan.h"

int bwrap_build_root(struct setup *setup);
