/* A policy on its way in: parse.c reads the lines into a draft, and check.c finishes it. */
#pragma once

#include "policy/keys.h"

struct draft_section {
	enum section_type type;
	const char *name; /* or NULL */
	unsigned line;
	unsigned key_lines[KEYS_MAX]; /* where each key first stands, or 0 */
	bool adopted;                 /* it stands for a preset, and not in the file */
	union key_fields fields;
};

struct draft_sections {
	struct draft_section *items; /* in the order of their lines */
	size_t count;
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
	struct draft_sections sections;
	struct draft_sections presets; /* empty until one is needed */
	bool whole;                    /* take every preset, named or not */
	size_t steps;                  /* that `extends` has cost */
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

/* Where the key stands, or 0 if it is not set. */
unsigned draft_key_line(const struct draft_section *section, const char *name);

/* Of the sections of this type, and of the presets if they have been read. */
struct strings draft_names(const struct draft *draft, enum section_type type);

/* Makes the name that of a section. Returns 0, or the line of the section that has it. */
unsigned draft_claim(struct draft *draft, enum section_type type, const char *name);
