/*
 * A denial costs the command no budget, so a run may write only so much about its denials in
 * one period. The rest are counted, and leave one `omitted` line.
 */
#pragma once

#include "plan/json.h"

#define AUDIT_DENIAL_BYTES (64 << 10)
#define AUDIT_DENIAL_GROUPS 32

/* Start from zeroes. */
struct audit_denials {
	size_t written;  /* bytes */
	json_t *omitted; /* the fields of the `omitted` line, or NULL if none was left out */
};

/* Whether to write the line with these fields. If not, it is counted by `host` and `reason`. */
bool audit_denials_admit(struct audit_denials *denials, const json_t *fields);
