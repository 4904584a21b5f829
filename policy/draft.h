/* A policy on its way in: parse.c reads the lines into a draft, and check.c finishes it. */
#pragma once

#include "policy/keys.h"

struct draft_section {
	enum section_type type;
	const char *name; /* or NULL */
	unsigned line;
	unsigned key_lines[KEYS_MAX]; /* where each key first stands, or 0 */
	union key_fields fields;
};

/* A name that may be defined further down. */
struct draft_use {
	enum section_type type;
	const char *name;
	unsigned line;
};

struct draft {
	struct policy *policy;
	unsigned line; /* the one that an error is about, or 0 */
	void *claims;  /* a tsearch() tree of all that may stand only once */
	struct {
		struct draft_section *items;
		size_t count;
	} sections;
	struct {
		struct draft_use *items;
		size_t count;
	} uses;

	/* What an indented line would continue: a key, or the last row of [trust]. */
	const struct key *key;
	bool in_row;
	size_t indent;
};

int draft_parse(struct draft *draft, const char *text, size_t length);
int draft_finish(struct draft *draft);
void draft_free(struct draft *draft);

/* The line of the section of type `scope`, or for SECTION_TRUST of the row. 0 if none. */
unsigned draft_line_of(const struct draft *draft, size_t scope, const char *name);

/* Whether the section has a NAME=VALUE entry with the same name as `pair`. */
bool draft_has_pair(const struct draft *draft, const struct draft_section *section,
		    const char *pair);
