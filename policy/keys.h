/* The sections and their keys, as tables. osabox-policy(5) is checked against them. */
#pragma once

#include "policy/policy.h"
#include "policy/value.h"

#define KEYS_MAX 32 /* in one section */
#define KEYS_RUNG_MAX 3

enum key_kind {
	KEY_TEXT,     /* const char *, through `check` */
	KEY_LIST,     /* struct strings, each through `check` */
	KEY_LIMIT,    /* uint64_t, at least `floor`, or LIMIT_NONE */
	KEY_BUDGET,   /* struct policy_budget, whose amount is as for KEY_LIMIT */
	KEY_SWITCH,   /* bool */
	KEY_STORE,    /* bool: true for "system" */
	KEY_RUNG,     /* uint32_t */
	KEY_ENGINE,   /* enum plan_engine */
	KEY_HOME,     /* enum plan_home */
	KEY_APPROVER, /* enum plan_approver */
	KEY_VERSION,  /* uint64_t */
};

enum key_flag {
	KEY_REQUIRED = 1 << 0,
	KEY_NOT_EMPTY = 1 << 1, /* an empty list could be read as "nothing" or as "anything" */
	KEY_PAIRS = 1 << 2,     /* its entries are NAME=VALUE, each NAME once */
	KEY_ADDS = 1 << 3, /* a level's list adds to that of [defaults], and of what it extends */
	KEY_REPLACES = 1 << 4, /* other lists of grants and toolchains add to what is extended */
};

/* The least value that makes sense. It catches a forgotten unit, as in "memory = 512". */
struct key_floor {
	uint64_t least;
	int (*parse)(const char *text, uint64_t *value);
	struct units_text (*format)(uint64_t value);
};

struct key {
	const char *name;
	size_t offset, size; /* of its field in union key_fields */
	enum key_kind kind;
	unsigned flags;
	value_check *check;
	const struct key_floor *floor;
};

union key_fields {
	struct policy_level level;
	struct policy_grant grant;
	struct policy_secret secret;
	struct policy_toolchain toolchain;
	struct policy_source source;
	struct policy_helper helper;
	const char *upstream;
	uint64_t version;
};

enum section_type {
	SECTION_TOP, /* what comes before the first [section] */
	SECTION_TRUST,
	SECTION_DEFAULTS,
	SECTION_LEVEL,
	SECTION_GRANT,
	SECTION_SECRET,
	SECTION_TOOLCHAIN,
	SECTION_SOURCE,
	SECTION_PROXY,
	SECTION_HELPER,
	SECTION_TYPE_COUNT,
};

struct section_kind {
	const char *word;
	bool named;
	const struct key *items;
	size_t count;
};

extern const struct section_kind section_kinds[SECTION_TYPE_COUNT];

/* Ignores case. NULL if the section has no such key. */
const struct key *keys_find(enum section_type type, const char *name);

/* Records why `name` is not a key of this section, and what to write. */
int keys_refuse(struct arena *arena, enum section_type type, const char *name);

/* Sets the field of any key but a list. */
int keys_set(struct arena *arena, const struct key *key, struct syntax_entry *entry, void *field);

static inline void *
keys_field(const struct key *key, union key_fields *fields)
{
	return (char *)fields + key->offset;
}
