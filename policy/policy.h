/* The trust map, read and checked: the one place where it is decided who may do what. */
#pragma once

#include "plan/plan.h"

#define POLICY_VARIABLE "OSABOX_POLICY"
#define POLICY_VERSION 1
#define POLICY_SIZE_MAX (1 << 20)
/* Each level gets a copy of the lists that it adds to, so both counts are bounded. */
#define POLICY_LEVELS_MAX 256
#define POLICY_ADDED_MAX 512
#define POLICY_SOURCES_MAX 64

#define POLICY_IDLE_MS (30 * 60 * 1000)
#define POLICY_IDLE_LEAST_MS 100
#define POLICY_SNAPSHOT_SIZE (UINT64_C(4) << 30)

/* A grant's budget, unless it sets one. */
#define POLICY_REQUESTS 60
#define POLICY_BYTES (20 << 20)

/* Names are in lower case. Paths are absolute, with "~" expanded, and not yet resolved. */

struct policy_level {
	const char *name;
	const char *extends; /* or NULL */
	uint32_t rung;
	enum plan_engine engine;
	const char *image, *seccomp; /* or NULL */
	uint64_t limits[LIMIT_COUNT];
	uint64_t idle; /* milliseconds, or LIMIT_NONE */
	struct strings workdirs;
	struct strings keep_env; /* names, or patterns for fnmatch() */
	struct strings env;      /* NAME=VALUE */
	struct strings protect;  /* relative to the work directory, with no ".." */
	struct strings toolchains;
	bool require_cgroup;
	enum plan_home home;
	bool snapshot, git;
	bool protects_git;      /* of combined levels: `git` lifts nothing of `protect` */
	uint64_t snapshot_size; /* or LIMIT_NONE */
	struct strings snapshot_skip, hide, hold; /* patterns, as in .gitignore */
};

struct policy_toolchain {
	const char *name;
	const char *extends; /* or NULL */
	struct strings programs;
	struct strings read; /* an entry that still starts with $NAME names nothing */
	struct strings env, keep_env;
};

struct policy_budget {
	uint64_t amount;    /* or LIMIT_NONE */
	uint64_t refill_ms; /* 0 if it never refills */
};

struct policy_grant {
	const char *name;
	const char *extends; /* or NULL */
	struct strings post; /* HOST/PATH, in which * is any segment */
	struct strings archive, read, write;
	struct strings allow, tunnel, tcp, methods, resolve, secrets, capabilities;
	struct strings publish; /* PORT or FIRST-LAST */
	const char *ca_file;    /* or NULL */
	struct policy_budget requests, bytes;
	enum plan_approver approve;
	uint64_t approve_timeout; /* 0 if it is not set */
	bool websocket;
};

struct policy_secret {
	const char *name, *env;
	struct strings hosts, users, headers;
	bool git;
	bool system; /* store = system */
};

struct policy_source {
	const char *name;
	struct strings grants, paths;
};

/* Counts only in the helper's own file. A ceiling is 0 if not set, and may be LIMIT_NONE. */
struct policy_helper {
	uint64_t memory, cpus, tasks, connections;
	bool foreign_mounts;
};

struct policy_row {
	const char *agent, *trust; /* either may be "*" */
	const char *level;
	struct strings grants;
	unsigned line;
};

/* An entry of `env` that expects a shell to expand it. Such a policy loads, as it always has. */
struct policy_literal {
	const char *entry;
	unsigned line;
};

/*
 * [defaults] and `extends` are already folded into each section, and every name that is used is
 * defined. The lists hold the presets that the policy names; policy_find_*() finds the others too.
 */
struct policy {
	struct arena arena;
	const char *text; /* that it was loaded from */
	size_t length;
	const char *path; /* absolute, or "built-in" */
	struct {
		struct policy_row *items;
		size_t count;
	} rows;
	struct {
		struct policy_level *items;
		size_t count;
	} levels;
	struct {
		struct policy_grant *items;
		size_t count;
	} grants;
	struct {
		struct policy_secret *items;
		size_t count;
	} secrets;
	struct {
		struct policy_toolchain *items;
		size_t count;
	} toolchains;
	struct {
		struct policy_source *items;
		size_t count;
	} sources;
	struct {
		struct policy_literal *items;
		size_t count;
	} literals;
	struct policy *whole; /* see policy_with_presets() */
	const char *upstream; /* or NULL */
	struct policy_helper helper;
};

/*
 * Reads `path`, or if that is NULL the first policy found in the usual places. A fault in the
 * text gives "FILE:LINE: cause and remedy". Not for two threads at once: inih's options are global.
 */
int policy_load(const char *path, struct policy *policy);
/*
 * The same, into a policy that is zeroed or loaded: the file is always read, and parsed if it
 * differs. With `system` and no `path`, only the system's or the built-in one: never the user's.
 */
int policy_refresh(const char *path, bool system, struct policy *policy);
/* Whether policy_refresh() would find just this policy. Records no message. */
bool policy_is_current(const char *path, bool system, const struct policy *policy);
int policy_parse(const char *text, size_t length, const char *path, struct policy *policy);
void policy_free(struct policy *policy);

/* The same policy with every preset. Most runs need none, so it is parsed at the first call. */
int policy_with_presets(const struct policy *policy, const struct policy **whole);

/* Every file that policy_load(NULL) would look for, whether it is there or not. */
void policy_places(struct arena *arena, struct strings *paths);

/* The most specific row. There always is one. Letter case is ignored here and below. */
const struct policy_row *policy_find_row(const struct policy *policy, const char *agent,
					 const char *trust);

/* -ENOENT comes with a message that gives the nearest spelling. */
int policy_find_level(const struct policy *policy, const char *name,
		      const struct policy_level **level);
int policy_find_grant(const struct policy *policy, const char *name,
		      const struct policy_grant **grant);
int policy_find_toolchain(const struct policy *policy, const char *name,
			  const struct policy_toolchain **toolchain);

/* `word` is the kind of section, such as "level". */
bool policy_is_preset(const char *word, const char *name);

/* A section, as advice to change it names it. A new section would replace a preset whole. */
const char *policy_name_section(struct arena *arena, const char *word, const char *name);

/* Checks one entry of an `allow` list, and gives its usual spelling. */
int policy_check_allow(struct arena *arena, const char *entry, const char **normal);

/* Cuts the period off a budget such as "600/h". Without one, *refill_ms is 0. */
int policy_split_budget(struct arena *arena, const char **text, uint64_t *refill_ms);

/* The reverse. Without a period, it returns `amount` itself. */
const char *policy_join_budget(struct arena *arena, const char *amount, uint64_t refill_ms);

/* Reads a limit as a policy would: "none" gives LIMIT_NONE, and a senselessly small one -ERANGE. */
int policy_parse_limit(enum limit limit, const char *text, uint64_t *value);
