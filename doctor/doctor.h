/* Checks what this host provides, and says how to get what it lacks. */
#pragma once

#include "base/arena.h"

enum health {
	HEALTH_OK,
	HEALTH_UNUSED,  /* it does not work, and no level needs it */
	HEALTH_WARNING, /* runs work, with less than they could have */
	HEALTH_FAILED,  /* runs are refused */
};

typedef void doctor_report(const char *check, enum health health, const char *finding,
			   const struct strings *remedies, void *context);

/* Reports each check as it ends. `policy_path` may be NULL. No sandbox can be built afterwards. */
void doctor_examine(const char *policy_path, doctor_report *report, void *context);
