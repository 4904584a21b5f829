/* This thread's capabilities, as sets with a bit for each. No message is recorded. */
#pragma once

#include "base/macros.h"

#define CAPABILITY_BIT(capability) (UINT64_C(1) << (capability))

/* Takes all but `kept` out of the bounding set. */
int capability_bound(uint64_t kept);

/* Gives up all but `kept`. With `past_exec` they become ambient, so that execve() keeps them. */
int capability_keep(uint64_t kept, bool past_exec);

/* Sets no_new_privs. */
int capability_gain_none(void);
