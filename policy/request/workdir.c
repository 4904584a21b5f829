/* Which directories may be the work directory. It is often just where the caller stands. */
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "base/account.h"
#include "base/error.h"
#include "base/path.h"
#include "policy/request/decision.h"

#define REMEDY "Run from a project's own directory, or name one with --workdir."

static const char *const key_directories[] = {
	".ssh",    ".gnupg",          ".aws",           ".azure",     ".kube",
	".docker", ".password-store", ".config/gcloud", ".config/gh", ".local/share/keyrings",
};

/* The first pattern that matches decides. FNM_LEADING_DIR takes in all that lies below. */
static const struct {
	const char *pattern;
	int flags;
	bool allowed;
} system_places[] = {
	{ "/dev/shm/*", FNM_LEADING_DIR, true },
	{ "/run/media/*", FNM_LEADING_DIR, true },
	{ "/@(boot|dev|etc|proc|run|sys)", FNM_LEADING_DIR, false },
	{ "?(/usr|/usr/local)/@(bin|sbin|lib|lib32|lib64|libx32|libexec)", FNM_LEADING_DIR, false },
	{ "/var/spool/cron", FNM_LEADING_DIR, false },
	{ "/usr?(/local)?(/etc|/include|/share)", 0, false },
	{ "/var?(/cache|/lib|/log|/spool)", 0, false },
	{ "/?(home|root)", 0, false },
};

/* Other programs keep their sockets here, ssh-agent and the X server among them. */
static const char *const shared_places[] = { "/tmp", "/var/tmp" };

static void
add_home(struct decision *decision, const char *home)
{
	struct arena *arena = &decision->arena;

	if (!home || home[0] != '/' || strings_contain(&decision->homes, home))
		return;
	home = location_find(arena, home).real;
	if (strings_contain(&decision->homes, home))
		return;
	strings_add(arena, &decision->homes, home);
	FOR_EACH(name, key_directories)
		*ARENA_APPEND(arena, decision->keys) =
			location_find(arena, arena_printf(arena, "%s/%s", home, *name));
}

static bool
is_system_place(const char *path)
{
	FOR_EACH(place, system_places)
		if (fnmatch(place->pattern, path, place->flags | FNM_PATHNAME | FNM_EXTMATCH) == 0)
			return !place->allowed;
	return false;
}

/* By name too, since root can be standing in anyone's home. */
static bool
holds_keys(struct decision *decision, const char *path)
{
	FOR_EACH_IN(key, decision->keys)
		if (path_is_within(path, key->real))
			return true;
	return fnmatch("*/.@(ssh|gnupg|aws)", path, FNM_EXTMATCH | FNM_LEADING_DIR) == 0;
}

static void
find_homes(struct decision *decision)
{
	if (decision->homes.count > 0)
		return;
	add_home(decision, getenv("HOME"));
	add_home(decision, account_home(&decision->arena));
}

/* Why `path` must not be handed over, or NULL. */
static const char *
objection(struct decision *decision, const char *path)
{
	find_homes(decision);
	FOR_EACH_IN(home, decision->homes) {
		if (same(*home, path))
			return "it is your home directory";
		if (path_is_within(*home, path))
			return "it holds your home directory";
	}
	if (holds_keys(decision, path))
		return "keys are kept there";
	if (is_system_place(path))
		return "it belongs to the system";
	FOR_EACH(shared, shared_places)
		if (same(*shared, path))
			return "it holds other programs' files and sockets";
	return NULL;
}

bool
workdir_is_fit(struct decision *decision, const char *path)
{
	return !objection(decision, path);
}

static void
find_workdirs(struct decision *decision)
{
	if (decision->workdirs.count == 0)
		FOR_EACH_IN(entry, decision->level->workdirs)
			*ARENA_APPEND(&decision->arena, decision->workdirs) =
				location_find(&decision->arena, *entry);
}

bool
workdir_is_allowed(struct decision *decision, const char *path)
{
	find_workdirs(decision);
	FOR_EACH_IN(parent, decision->workdirs)
		if (parent->status == 0 && path_is_within(path, parent->real))
			return true;
	return decision->workdirs.count == 0;
}

static int
check_workdirs(struct decision *decision, const char *path)
{
	const struct policy_level *level = decision->level;

	if (workdir_is_allowed(decision, path))
		return 0;
	return error_set(
		-EPERM,
		"the work directory %s is outside the workdirs of level %s. Give --workdir "
		"a directory under %s.",
		path, level->name, strings_join(&decision->arena, &level->workdirs, " or "));
}

static int
check_none(struct decision *decision)
{
	const struct request *request = decision->request;

	if (request->workdir || request->snapshot)
		return error_set(-EINVAL, "both --no-workdir and %s are given. Keep one.",
				 request->workdir ? "--workdir" : "--snapshot");
	if (decision->plan->rung == 0)
		return error_set(-EINVAL,
				 "level %s has no sandbox, and so shows every directory. Leave "
				 "--no-workdir out, or choose another level.",
				 decision->level->name);
	find_workdirs(decision);
	find_homes(decision);
	return 0;
}

int
workdir_check(struct decision *decision)
{
	const struct location *workdir = &decision->workdir;

	if (decision->request->no_workdir)
		return check_none(decision);
	if (workdir->status < 0)
		return error_set(workdir->status,
				 "cannot use \"%s\" as the work directory: %m. Give --workdir a "
				 "directory that exists.",
				 workdir->named);
	return check_workdirs(decision, workdir->real);
}

int
workdir_check_fitness(struct decision *decision)
{
	const struct location *workdir = &decision->workdir;
	const char *cause = objection(decision, workdir->real);

	if (cause)
		return error_set(-EPERM, "%s cannot be the work directory: %s. " REMEDY,
				 workdir->real, cause);
	return 0;
}
