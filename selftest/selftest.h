/*
 * Tries every attempt at every level, a few at a time, each judge in a process of its own.
 *
 *     osaboxctl ─┬─ judge ── osabox-probe                        (the control)
 *                ├─ judge ── osabox run ── init ── osabox-probe  (once for each level)
 *                ├─ judge ── osabox session start, exec, stop    (and where it has walls)
 *                ...
 */
#pragma once

#include "selftest/judge.h"

struct cell {
	const char *attempt, *level;
	struct finding finding;
};

/* Set the first two fields, and leave the rest zero. */
struct selftest {
	struct arena *arena;
	const struct policy *policy;
	struct {
		struct policy_level *items;
		size_t count;
	} levels;
	struct {
		struct cell *items; /* by attempt, then by level */
		size_t count;
	} cells;
};

/* With no names, it takes each level that has walls or that a row leads to. */
int selftest_choose_levels(struct selftest *selftest, const struct strings *names);

/* Fills in the cells. SIGINT, SIGTERM, SIGHUP and SIGQUIT take effect once it has cleaned up. */
int selftest_run(struct selftest *selftest);
