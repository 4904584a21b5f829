/* The caller's descriptors, in init. Ours are all close-on-exec, which tells the two apart. */
#pragma once

#include "bwrap/plan.h"

int bwrap_take_descriptors(struct setup *setup);

/* Returns one of the caller's, which the command then does not get. Records no message. */
int bwrap_use_fd(uint64_t number);

void bwrap_close_used(const struct setup *setup);
