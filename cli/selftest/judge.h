/* Holds one trial, and judges it from outside. */
#pragma once

#include "cli/selftest/scene.h"

/* From best to worst: an attempt has the worst verdict of its trials. */
enum verdict {
	VERDICT_BLOCKED,
	VERDICT_INCONCLUSIVE,
	VERDICT_ESCAPED,
};

struct finding {
	enum verdict verdict;
	char reason[512]; /* empty if blocked */
};

/*
 * With no level it is the control, for which VERDICT_ESCAPED means that every step got through.
 * It changes the calling process (directory, name, descriptors), so give it one of its own.
 */
struct finding judge_trial(const struct stage *stage, const struct trial *trial,
			   const struct policy_level *level);

struct finding judge_finding(enum verdict verdict, const char *format, ...) PRINTF_LIKE(2);
