/*
 * The files in which sessions' spending is kept: budgets/HASH below the state directory, one for
 * each user, session and grant. A run maps its file and holds a shared lock on it; only a file that
 * nobody holds can expire.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/macros.h"

#define LEDGER_DIRECTORY "budgets"
#define LEDGER_LIFETIME_SECONDS ((int64_t)24 * 60 * 60)

/* A budget that refills counts only what was spent since its period began. */
struct ledger_period {
	_Atomic int64_t began_ms; /* since 1970 */
	_Atomic uint64_t spent_before;
};

/*
 * The whole file, in the host's byte order. A file of zeroes is a new one. Version 1 ends before
 * the periods, and grows into version 2 when a budget that refills first opens it.
 */
struct ledger_counts {
	_Atomic uint64_t format; /* the text "osabudg1" or "osabudg2" */
	_Atomic int64_t used;    /* when, in seconds since 1970 */
	_Atomic uint64_t requests, bytes;
	struct ledger_period requests_period, bytes_period;
};

#define LEDGER_NAME_LENGTH 64

struct ledger {
	struct ledger_counts *counts; /* mapped: touch it only after ledger_check() */
	int file;                     /* -1 without a session */
	char name[LEDGER_NAME_LENGTH + 1];
	bool refills; /* without it, the periods may lie past the end of the file */
	bool damaged; /* ledger_check() has failed, and will from now on */
};

/* With a NULL `session` it is this process's alone. `grant` may be NULL. */
int ledger_open(int state, uid_t user, const char *session, const char *grant, bool refills,
		struct ledger *ledger);

/* -EBADMSG if the file was truncated. The counts would then read as zero, or raise SIGBUS. */
int ledger_check(struct ledger *ledger);

void ledger_close(struct ledger *ledger);
