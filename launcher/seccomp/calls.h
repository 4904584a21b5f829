/* What a command may ask of the kernel. A call that is named nowhere gets ENOSYS. */
#pragma once

#include "base/macros.h"
#include "launcher/seccomp/filter.h"

struct call_group {
	const char *names;   /* with spaces between; this architecture may lack some */
	unsigned refused_by; /* the filter traits under which the group is not allowed */
	int error;           /* what it then gets, if not ENOSYS */
};

#define CALL_NEVER (~0U)

/* Whether init hears of its refusal, which is EPERM. Programs do without what gives ENOSYS. */
static inline bool
call_group_is_reported(const struct call_group *group)
{
	return group->error && (group->refused_by & FILTER_TIGHT);
}

/*
 * The kernel reads 32 bits of a number, and so do the tests, but for the last two. Those can only
 * refuse more by reading all 64, and need a tenth of the instructions, which the kernel compiles at
 * every start. A row may have no other test of their argument.
 */
struct call_test {
	enum {
		TEST_NONE,
		TEST_EQUALS,
		TEST_ABOVE,
		TEST_BELOW,
		TEST_ANY_BIT,
		TEST_TYPE, /* a socket's, whatever flags come with it */
		TEST_DIFFERS,
		TEST_EXCEEDS,
	} kind;
	unsigned argument;
	uint32_t value;
};

/* Of an allowed call, for the sake of its arguments. The first whose tests all hold decides. */
struct call_refusal {
	const char *names;
	int error;
	struct call_test tests[3];
	unsigned with, without; /* the row counts only in filters with and without these traits */
	unsigned rank; /* higher than any earlier row's that gives the same call another error */
	bool brokered; /* init gets the call, where it can listen: see init/broker.h */
	bool reported; /* init hears of the refusal, which is EPERM: see filter.h */
};

/* In place of an error: the call is not made, and seems to succeed. */
#define CALL_IGNORED 0

/* Each ends with a row that has no names. */
extern const struct call_group call_groups[];
extern const struct call_refusal call_refusals[];
extern const struct call_refusal command_refusals[]; /* these do not bind init */

/* What --why shows to init. Every filter allows these, since init lets them go on. */
extern const char watched_calls[];
