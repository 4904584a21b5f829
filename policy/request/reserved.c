/*
 * A command that could write a policy would choose its next sandbox, and one that could reach
 * Osabox's state or sockets would have its keys and its log. So no bind brings these in.
 */
#include "base/error.h"
#include "base/path.h"
#include "base/places.h"
#include "policy/request/decision.h"

#define OWN_FILES "Osabox's policy, state or sockets"

static const char *const system_places[] = {
	PLACE_SYSTEM_CONFIG,
	PLACE_SYSTEM_STATE,
	PLACE_SYSTEM_LOG,
	PLACE_SYSTEM_RUNTIME,
};

static void
add_once(struct arena *arena, struct strings *paths, const char *path)
{
	if (path && !strings_contain(paths, path))
		strings_add(arena, paths, path);
}

/* Directories come first: what lies in a hidden one needs no more care. */
static struct strings
list_reserved(struct decision *decision)
{
	struct arena *arena = &decision->arena;
	const char *socket = getenv("OSABOX_SOCKET");
	const char *credentials = getenv("CREDENTIALS_DIRECTORY"); /* may hold the vault's key */
	struct strings paths = { 0 };

	if (credentials && *credentials)
		add_once(arena, &paths, credentials);
	FOR_EACH(path, system_places)
		add_once(arena, &paths, *path);
	for (enum place place = 0; place < PLACE_COUNT; place++) {
		add_once(arena, &paths, place_path(arena, place));
		add_once(arena, &paths, place_default_path(arena, place, place_home(arena)));
		FOR_EACH_IN(home, decision->homes)
			add_once(arena, &paths, place_default_path(arena, place, *home));
	}
	add_once(arena, &paths, decision->request->socket);
	policy_places(arena, &paths);
	if (decision->policy->path[0] == '/')
		add_once(arena, &paths, decision->policy->path);
	if (socket && *socket) {
		add_once(arena, &paths, socket);
		add_once(arena, &paths, arena_printf(arena, "%s.launch", socket));
	}
	return paths;
}

static bool
is_within_any(const char *path, const struct strings *directories)
{
	FOR_EACH_IN(directory, *directories)
		if (path_is_within(path, *directory))
			return true;
	return false;
}

/* The first bind that the caller or a grant chose at or below `path`, or NULL. */
static const struct plan_mount *
bound_within(const struct sandbox_plan *plan, const char *path)
{
	FOR_EACH_IN(step, plan->mounts)
		if ((step->flags & PLAN_RESOLVED) && path_is_within(step->source, path))
			return step;
	return NULL;
}

/* Each place inside at which the host's `path` would appear. */
static struct strings
appearances(struct decision *decision, const char *path)
{
	struct arena *arena = &decision->arena;
	struct strings targets = { 0 };

	FOR_EACH_IN(step, decision->plan->mounts) {
		size_t length = strlen(step->source);

		if (step->kind == PLAN_BIND && path_is_within(path, step->source))
			add_once(arena, &targets,
				 arena_printf(arena, "%s%s", step->target, path + length));
	}
	return targets;
}

static void
hide(struct decision *decision, const char *path)
{
	struct strings targets = appearances(decision, path);

	FOR_EACH_IN(target, targets)
		plan_add_mount(decision->plan, (struct plan_mount){ PLAN_HIDE, .target = *target });
}

/* A mount can cover neither a symlink nor a name that is not there. */
static int
check_coverable(const struct decision *decision, const struct location *place,
		const struct strings *hidden)
{
	const struct bind *bind;

	FOR_EACH_IN(link, place->links) {
		bind = binds_find(decision, link->path, BIND_WRITES);
		if (bind && !is_within_any(link->path, hidden))
			return location_refuse_link(place, link, bind->location.real);
	}
	if (place->status == 0 || is_within_any(place->real, hidden))
		return 0;
	bind = binds_find(decision, place->real, BIND_WRITES);
	if (!bind)
		return 0;
	return error_set(-EPERM,
			 "a command that can write %s could create %s, a place for " OWN_FILES
			 ". Give %s a directory that does not hold it, or create it first so that "
			 "it can be hidden.",
			 bind->location.real, place->real, bind->asker);
}

/* A mount hides only the socket that is there, so the session could not outlive the server. */
static int
check_lasting(struct decision *decision, const char *path, const char *real)
{
	const struct request *request = decision->request;

	if (!request->kept || !request->socket || !same(path, request->socket) ||
	    appearances(decision, real).count == 0)
		return 0;
	return error_set(
		-EPERM,
		"a session cannot be shown the directory of the server's socket, %s. Choose "
		"another work directory, or move the socket.",
		real);
}

static int
hide_place(struct decision *decision, const char *path, struct strings *hidden)
{
	struct location place = location_find(&decision->arena, path);
	const struct plan_mount *bound = bound_within(decision->plan, place.real);

	if (bound)
		return error_set(-EPERM,
				 "%s cannot be shown to a sandbox: %s is a place for " OWN_FILES
				 ". Choose a path outside it.",
				 bound->source, place.real);
	TRY(check_coverable(decision, &place, hidden));
	if (place.status == 0 && !is_within_any(place.real, hidden)) {
		TRY(check_lasting(decision, path, place.real));
		hide(decision, place.real);
		strings_add(&decision->arena, hidden, place.real);
	}
	return 0;
}

/* Keys do not come along with a directory above them. Whoever wants them in names them. */
static int
hide_keys(struct decision *decision, const char *keys)
{
	const struct plan_mount *bound = bound_within(decision->plan, keys);
	const char *archive = decision->archive.real;

	if (archive && path_is_within(archive, keys))
		return error_set(-EPERM,
				 "%s cannot be the archive: keys are kept there. Choose another.",
				 archive);
	if (!bound)
		hide(decision, keys);
	else if (!same(bound->source, keys) && appearances(decision, keys).count)
		return error_set(
			-EPERM,
			"%s cannot be shown together with a directory above %s, where keys "
			"are kept and which is therefore hidden. Keep one of the two.",
			bound->source, keys);
	return 0;
}

/* What the policy names is a part of it, though no secret: it may be read, and not changed. */
static int
protect_named(struct decision *decision, const char *path)
{
	struct location place;
	struct strings targets;

	if (!path)
		return 0;
	place = location_find(&decision->arena, path);
	TRY(check_coverable(decision, &place, &(struct strings){ 0 }));
	if (place.status < 0 || !binds_find(decision, place.real, BIND_WRITES))
		return 0;
	targets = appearances(decision, place.real);
	FOR_EACH_IN(target, targets)
		plan_add_mount(decision->plan,
			       (struct plan_mount){ PLAN_PROTECT, .target = *target });
	return 0;
}

int
reserved_hide(struct decision *decision)
{
	struct strings paths = list_reserved(decision), hidden = { 0 };

	FOR_EACH_IN(path, paths)
		TRY(hide_place(decision, *path, &hidden));
	FOR_EACH_IN(level, decision->policy->levels)
		TRY(protect_named(decision, level->seccomp));
	FOR_EACH_IN(grant, decision->policy->grants)
		TRY(protect_named(decision, grant->ca_file));
	FOR_EACH_IN(key, decision->keys) {
		if (key->status == 0)
			TRY(hide_keys(decision, key->real));
		/* One run could lock a parent, so that the next would find nothing to hide. */
		if (key->status == -EACCES && binds_find(decision, key->real, BIND_WRITES))
			return error_set(-EACCES,
					 "cannot hide %s, where keys are kept: %m. Restore "
					 "the modes of the directories above it.",
					 key->real);
	}
	return 0;
}
