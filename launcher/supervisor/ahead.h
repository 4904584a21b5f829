/*
 * A sandbox built ahead has the leading steps of a model plan, those before the first that
 * PLAN_VARIES. This decides whether it is what a later plan would have got, if built at that time.
 */
#pragma once

#include "plan/plan.h"

/* Call it before the sandbox is cloned. The model must outlive it. */
struct ahead *ahead_note(const struct plan *model);

/*
 * Sends init the steps that it lacks, if the plan has its walls and begins with those that it has.
 * The `last` time, the rest of the plan goes too. Returns whether they were sent.
 */
bool ahead_extend(struct ahead *ahead, int channel, const struct plan *plan, bool last);

bool ahead_is_fresh(const struct ahead *ahead); /* the host has not changed since the note */

void ahead_free(struct ahead *ahead); /* takes NULL */
