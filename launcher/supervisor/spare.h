/*
 * A spare sandbox has the early steps of a model plan. This decides whether it is what a later plan
 * would have got, if its sandbox had been built at that time.
 */
#pragma once

#include "plan/plan.h"

/* Call it before init is cloned. The model must outlive it. */
struct spare *spare_note(const struct sandbox_plan *model);

/* Whether the plan has the model's walls, and begins with its early steps. */
bool spare_fits(const struct spare *spare, const struct sandbox_plan *plan);

bool spare_is_fresh(const struct spare *spare); /* the host has not changed since the note */

void spare_free(struct spare *spare); /* takes NULL */
