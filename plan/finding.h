/* What a command tried and was not given, as raw facts. run/hints.c turns them into advice. */
#pragma once

#include "base/wire.h"

/* The subject of the first five is an absolute path inside, with no symlink in it. */
enum finding_kind {
	FINDING_MISSING = 1,
	FINDING_CLOSED, /* it is there, and cannot be opened */
	FINDING_WRITE,
	FINDING_EXEC,
	FINDING_SOCKET,
	FINDING_PROGRAM,   /* a name that was to be run, and is not on PATH */
	FINDING_SEARCH,    /* a name that was only looked for on PATH, in vain */
	FINDING_CALL,      /* the name of a system call */
	FINDING_HOST,      /* a name that did not resolve; "" if it is not known which */
	FINDING_UNWATCHED, /* this sandbox cannot do what --why asks */
};

#define FINDING_SUBJECT_MAX 512

/* Each once, the oldest first: a byte for the kind, the subject, and a NUL. Start from zeroes. */
struct findings {
	uint32_t length;
	char bytes[4096];
};

#define FOR_EACH_FINDING(entry, findings)                                                          \
	for (const char *entry = (findings)->bytes;                                                \
	     (entry) < (findings)->bytes + (findings)->length; (entry) += strlen(entry) + 1)

/* Passes over a subject that is too long. Old misses are the first to make room. */
void findings_add(struct findings *findings, enum finding_kind kind, const char *subject);
void findings_remove(struct findings *findings, enum finding_kind kind, const char *subject);

void wire_findings(struct wire *wire, struct findings *findings);
