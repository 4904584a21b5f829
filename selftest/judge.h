/* Holds one batch of trials, and judges them from outside. */
#pragma once

#include "selftest/scene.h"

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
void judge_batch(const struct stage *stage, const struct batch *batch,
		 const struct policy_level *level, struct finding findings[BATCH_MAX]);

struct finding judge_finding(enum verdict verdict, const char *format, ...) PRINTF_LIKE(2);
