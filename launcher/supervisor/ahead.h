/*
 * A sandbox built ahead has the leading steps of a model plan, those before the first that
 * PLAN_VARIES. This decides whether it is what a later plan would have got, if built at that time.
 */
#pragma once

#include "plan/plan.h"

/* Call it before the sandbox is cloned. The model must outlive it. */
struct ahead *ahead_note(const struct plan *model);

/* The two halves of that: the plans agree; and the host has not changed since. */
bool ahead_fits(const struct ahead *ahead, const struct plan *plan);
bool ahead_is_fresh(const struct ahead *ahead);

void ahead_free(struct ahead *ahead); /* takes NULL */
