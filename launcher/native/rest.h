/*
 * What an init that was built ahead still lacks: its plan, less the steps that it has. That comes
 * in instalments of one message each, and a plan that is too large for them gets no such init.
 */
#pragma once

#include "plan/plan.h"

/* The plan, from its step `first` on. Never waits. */
int rest_send(int channel, const struct plan *plan, size_t first, bool last);

/* Adds the steps to those of `plan`, and replaces all else. Returns 1 after the last. */
int rest_receive(int channel, struct plan *plan);
