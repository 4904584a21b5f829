#pragma once

#include "launcher/launcher.h"
#include "plan/json.h"

/* Prints the plan on stdout, as this host would enforce it. The JSON is in explain_json.c. */
int explain_print(const struct plan *plan, const struct launcher_offer *offer, bool json);

json_t *explain_json(const struct plan *plan, const struct launcher_offer *offer);
