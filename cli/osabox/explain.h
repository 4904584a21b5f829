#pragma once

#include "launcher/launcher.h"

/* Prints the plan on stdout, as this host would enforce it. The JSON is in explain_json.c. */
int explain_print(const struct plan *plan, const struct launcher_offer *offer, bool json);
