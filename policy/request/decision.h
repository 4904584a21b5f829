/* What the stages of request_plan() share. Private to this folder. */
#pragma once

#include "images/store.h"
#include "plan/command.h"
#include "policy/levels.h"
#include "policy/request/asked.h"
#include "policy/request/location.h"

#define ARCHIVE_TARGET "/archive"

/* Who asked for a bind. Several may ask for one path. */
enum bind_role {
	BIND_WORKDIR = 1 << 0,
	BIND_GRANT_READ = 1 << 1,
	BIND_GRANT_WRITE = 1 << 2,
	BIND_FLAG_READ = 1 << 3,
	BIND_FLAG_WRITE = 1 << 4,
	BIND_GIT = 1 << 5,
	BIND_TOOLCHAIN = 1 << 6,

	BIND_BY_MAP = BIND_WORKDIR | BIND_GRANT_READ | BIND_GRANT_WRITE | BIND_GIT | BIND_TOOLCHAIN,
	BIND_WRITES = BIND_WORKDIR | BIND_GRANT_WRITE | BIND_FLAG_WRITE | BIND_GIT,
};

struct bind {
	struct location location;
	unsigned roles;
	const char *asker; /* for messages: "--ro", "[grant tools] read" */
};

struct locations {
	struct location *items;
	size_t count;
};

struct decision {
	struct arena arena; /* for what the plan does not keep */
	const struct request *request;
	const struct policy *policy;
	struct sandbox_plan *plan;
	struct command_plan *command; /* NULL if only the egress is wanted */
	bool only_compared;           /* no sandbox is built from the plan, so it needs no home */

	const struct policy_level *level;
	const struct policy_level *own_level; /* before any source; it bounds the flags */
	bool narrowed; /* by a source: what flags ask for beyond that is dropped, not refused */
	struct image image; /* zeroes if the level has none */
	struct {
		struct policy_grant *items;
		size_t count;
	} grants, lost_grants; /* the second are those that a source has taken */
	struct {
		struct policy_toolchain *items;
		size_t count;
	} toolchains;
	struct locations tools; /* the toolchains' paths that are to be shown */
	struct strings path;    /* the entries of PATH, if there are toolchains */

	struct location workdir;   /* `real` is NULL with --no-workdir */
	struct location archive;   /* `real` is NULL without --archive */
	struct locations workdirs; /* the level's */
	struct strings homes;      /* by $HOME and by the account */
	struct locations keys;     /* key directories of those homes, whether they exist or not */
	struct {
		struct bind *items;
		size_t count;
	} binds;
};

/* terms.c: the row, the level, the grants, the limits and the egress. */
int terms_decide(struct decision *decision);
int terms_check_name(const char *flag, const char *name); /* passes over NULL */

/* Refuses `flag`, given with `value`, because with --agent it would widen what the map gives. */
int terms_refuse_widening(const struct decision *decision, const char *flag, const char *value);

/* sources.c: fills the plan's sources and marks, and narrows the level and the grants by them. */
int sources_narrow(struct decision *decision);
void sources_note_private_data(struct decision *decision); /* after binds_check() */
/* Whether a source that is not yet met has `paths`; and the marks for those that a plan shows. */
bool sources_have_paths(const struct policy *policy, const struct marks *marks);
void sources_add_seen(struct arena *arena, const struct policy *policy,
		      const struct sandbox_plan *plan, struct marks *marks);

/* workdir.c: judges the work directory, and finds `workdirs`. */
int workdir_check(struct decision *decision);
int workdir_check_fitness(struct decision *decision); /* for a sandbox; finds `homes` and `keys` */
bool workdir_is_allowed(struct decision *decision, const char *path); /* by `workdirs` */
bool workdir_is_fit(struct decision *decision, const char *path);

/* git.c: under `git`, moves the work directory to the top, and finds the common directory. */
void git_choose_directories(struct decision *decision);
int git_guard(struct decision *decision);         /* holds or protects what git would run */
void git_add_settings(struct decision *decision); /* after hide_add_mounts() */

/* egress.c: the secrets that the grants name; and those with all else that the way out needs. */
void egress_add_secrets(struct decision *decision);
void egress_open(struct decision *decision);
const char *egress_git_settings(struct decision *decision); /* that send secrets, or "" */

/* image.c: opens the level's image; and, last of all, puts its files before the other mounts. */
int image_choose(struct decision *decision);
int image_add_mounts(struct decision *decision);

/* toolchain.c: finds `toolchains` and `tools`, for the binds and the environment. */
int toolchains_find(struct decision *decision);
void toolchains_add_files(struct decision *decision);
void toolchains_set_path(struct decision *decision);
void toolchains_hide_credentials(struct decision *decision); /* after the binds */
/* Whether `path` is one of the toolchain's, and is not shown. */
bool toolchains_lack(struct decision *decision, const struct policy_toolchain *toolchain,
		     const char *path);

/* environment.c */
int environment_build(struct decision *decision);

/* binds.c: finds every path that the request and the grants so far name, and judges none. */
void binds_gather(struct decision *decision);
int binds_check(struct decision *decision);
void binds_add_mounts(struct decision *decision);

/* The nearest bind at or above `path` that has one of `roles`, or NULL. */
const struct bind *binds_find(const struct decision *decision, const char *path, unsigned roles);

/* hide.c: call the first after every other step that acts below a bind. */
int hide_add_mounts(struct decision *decision);
int hide_find_exposed(struct arena *arena, const struct sandbox_plan *plan, struct strings *paths);

/* reserved.c: covers what no sandbox may reach, or refuses. Call after the last bind. */
int reserved_hide(struct decision *decision);
