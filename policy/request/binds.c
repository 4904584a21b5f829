/* The host's paths that a sandbox is shown: the work directory, grants, --ro, --rw, --archive. */
#include <limits.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/request/decision.h"

static void
gather(struct decision *decision, const struct strings *paths, unsigned role, const char *asker)
{
	FOR_EACH_IN(path, *paths)
		*ARENA_APPEND(&decision->arena, decision->binds) =
			(struct bind){ location_find(&decision->arena, *path), role, asker };
}

static int
compare_binds(const void *a, const void *b)
{
	return strcmp(((const struct bind *)a)->location.real,
		      ((const struct bind *)b)->location.real);
}

static bool
is_writable(const struct decision *decision, const char *path)
{
	FOR_EACH_IN(bind, decision->binds)
		if ((bind->roles & BIND_WRITES) && path_is_within(path, bind->location.real))
			return true;
	return false;
}

/* What lies in a writable directory stays writable, and a link there is not followed. */
static void
gather_tool(struct decision *decision, const struct location *tool)
{
	FOR_EACH_IN(link, tool->links)
		if (is_writable(decision, link->path))
			return;
	if (is_writable(decision, tool->real) ||
	    (starts_with(tool->real, "/usr/") && tool->links.count == 0))
		return;
	*ARENA_APPEND(&decision->arena, decision->binds) =
		(struct bind){ *tool, BIND_TOOLCHAIN, "a toolchain's" };
}

/* A `read` below a writable directory is a wall, which must not go with its grant. */
static void
keep_read_only(struct decision *decision, const char *path)
{
	struct location location = location_find(&decision->arena, path);

	if (location.status < 0 || !is_writable(decision, location.real))
		return;
	FOR_EACH_IN(bind, decision->binds)
		if (same(bind->location.real, location.real))
			return;
	*ARENA_APPEND(&decision->arena, decision->binds) =
		(struct bind){ location, BIND_FLAG_READ, "a grant's read" };
}

/* Sorted, a directory comes before all that lies in it: the order in which to mount them. */
void
binds_gather(struct decision *decision)
{
	const char *common = decision->plan->workspace.git_common;
	struct arena *arena = &decision->arena;

	if (decision->workdir.real)
		*ARENA_APPEND(arena, decision->binds) =
			(struct bind){ decision->workdir, BIND_WORKDIR, "--workdir" };
	if (common)
		*ARENA_APPEND(arena, decision->binds) =
			(struct bind){ location_find(arena, common), BIND_GIT,
				       "the git directory" };
	gather(decision, &decision->request->read_only, BIND_FLAG_READ, "--ro");
	gather(decision, &decision->request->writable, BIND_FLAG_WRITE, "--rw");
	FOR_EACH_IN(grant, decision->grants) {
		gather(decision, &grant->read, BIND_GRANT_READ,
		       arena_printf(arena, "[grant %s] read", grant->name));
		gather(decision, &grant->write, BIND_GRANT_WRITE,
		       arena_printf(arena, "[grant %s] write", grant->name));
	}
	FOR_EACH_IN(grant, decision->lost_grants)
		FOR_EACH_IN(path, grant->read)
			keep_read_only(decision, *path);
	FOR_EACH_IN(path, decision->request->settings)
		if (is_writable(decision, *path))
			gather(decision, &(struct strings){ path, 1 }, BIND_FLAG_READ,
			       "the agent's settings");
	FOR_EACH_IN(tool, decision->tools)
		gather_tool(decision, tool);
	if (decision->binds.count > 0)
		qsort(decision->binds.items, decision->binds.count, sizeof(struct bind),
		      compare_binds);
}

/* The first bind of exactly this path, or NULL. */
static struct bind *
first_at(const struct decision *decision, const char *path)
{
	struct bind *binds = decision->binds.items;
	size_t low = 0, high = decision->binds.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(binds[middle].location.real, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < decision->binds.count && same(binds[low].location.real, path) ? &binds[low]
										   : NULL;
}

const struct bind *
binds_find(const struct decision *decision, const char *path, unsigned roles)
{
	char above[PATH_MAX];

	text_copy(above, sizeof(above), path);
	for (char *end = strchr(above, '\0'); end; end = strrchr(above, '/')) {
		const struct bind *bind;

		*end = '\0';
		bind = first_at(decision, above);
		if (bind && (bind->roles & roles))
			return bind;
	}
	return NULL;
}

/* The first bind of each path takes on the roles of the others, and stands for them all. */
static void
pool_roles(struct decision *decision)
{
	FOR_EACH_IN(bind, decision->binds)
		first_at(decision, bind->location.real)->roles |= bind->roles;
}

/* Under `workdirs`, each directory has been some run's work directory for all we know. */
static const char *
writable_around(const struct decision *decision, const char *link)
{
	const struct bind *bind = binds_find(decision, link, BIND_WRITES);

	if (bind)
		return bind->location.real;
	FOR_EACH_IN(parent, decision->workdirs)
		if (path_is_within(link, parent->real) &&
		    strrchr(link, '/') > link + strlen(parent->real))
			return parent->real;
	return NULL;
}

static int
check_links(const struct decision *decision, const struct location *location)
{
	if (decision->plan->rung == 0)
		return 0;
	FOR_EACH_IN(link, location->links) {
		const char *writable = writable_around(decision, link->path);

		if (writable)
			return location_refuse_link(location, link, writable);
	}
	return 0;
}

/* The host's own would show its processes and devices, and cover the sandbox's. */
static bool
is_kernel_place(const char *path, bool writable)
{
	if (starts_with(path, "/dev/shm/"))
		return false;
	return same(path, "/") || path_is_within(path, "/proc") || path_is_within(path, "/dev") ||
	       (writable && path_is_within(path, "/sys"));
}

static int
check_source(const struct decision *decision, const struct bind *bind)
{
	const struct location *location = &bind->location;

	TRY(check_links(decision, location));
	if (location->status < 0)
		return error_set(location->status, "%s \"%s\": %m. Name a path that exists.",
				 bind->asker, location->named);
	if (decision->plan->rung > 0 && is_kernel_place(location->real, bind->roles & BIND_WRITES))
		return error_set(
			-EPERM,
			"%s %s would open the host's processes, devices or kernel settings "
			"to the sandbox. Name only the files that the command needs.",
			bind->asker, location->named);
	return 0;
}

/* An agent's flag may repeat what the map gives, or make a part of it read-only. */
static int
check_widening(const struct decision *decision, const struct bind *bind)
{
	const struct bind *given = binds_find(decision, bind->location.real, BIND_BY_MAP);
	bool writes = bind->roles & BIND_FLAG_WRITE;

	if (given && (!writes || (given->roles & BIND_BY_MAP & BIND_WRITES)))
		return 0;
	return terms_refuse_widening(decision, writes ? "--rw" : "--ro", bind->location.named);
}

static int
check_archive_granted(struct decision *decision)
{
	struct arena *arena = &decision->arena;
	struct strings granted = { 0 };

	FOR_EACH_IN(grant, decision->grants) {
		FOR_EACH_IN(entry, grant->archive) {
			struct location parent = location_find(arena, *entry);

			if (parent.status == 0 &&
			    path_is_within(decision->archive.real, parent.real))
				return check_links(decision, &parent);
			strings_add(arena, &granted, *entry);
		}
	}
	if (granted.count)
		return error_set(
			-EPERM,
			"--archive %s is outside what is granted. Name a directory under %s.",
			decision->archive.real, strings_join(arena, &granted, " or "));
	if (decision->request->agent)
		return terms_refuse_widening(decision, "--archive", decision->archive.named);
	return error_set(-EPERM, "--archive needs a grant that has an `archive` key. Add one with "
				 "--grant, or show the directory with --ro.");
}

static int
check_archive(struct decision *decision)
{
	struct arena *arena = &decision->arena;

	decision->archive = location_find_directory(arena, decision->request->archive);
	TRY(check_source(decision, &(struct bind){ decision->archive, 0, "--archive" }));
	if (decision->narrowed && check_archive_granted(decision) < 0) {
		decision->archive = (struct location){ 0 };
		return 0;
	}
	TRY(check_archive_granted(decision));
	FOR_EACH_IN(bind, decision->binds)
		if (path_is_within(bind->location.real, ARCHIVE_TARGET))
			return error_set(-EINVAL,
					 "%s %s and --archive both need " ARCHIVE_TARGET
					 " inside. Keep one.",
					 bind->asker, bind->location.named);
	return 0;
}

/* Flags that repeated a grant go with it, so that a kept sandbox can be built again without. */
static void
drop_widening(struct decision *decision)
{
	typeof(decision->binds) kept = { 0 };

	pool_roles(decision);
	FOR_EACH_IN(bind, decision->binds)
		if (check_widening(decision, bind) == 0)
			*ARENA_APPEND(&decision->arena, kept) = *bind;
	decision->binds = kept;
}

int
binds_check(struct decision *decision)
{
	if (decision->narrowed && decision->request->agent)
		drop_widening(decision);
	pool_roles(decision);
	FOR_EACH_IN(bind, decision->binds) {
		if (decision->request->agent)
			TRY(check_widening(decision, bind));
		TRY(check_source(decision, bind));
	}
	FOR_EACH_IN(parent, decision->workdirs)
		if (decision->workdir.real && path_is_within(decision->workdir.real, parent->real))
			TRY(check_links(decision, parent));
	return decision->request->archive ? check_archive(decision) : 0;
}

/* A link that only the sandbox has, such as /var/tmp, must not divert what belongs below it. */
static void
make_way(struct sandbox_plan *plan, size_t root_steps, const char *target)
{
	for (struct plan_mount *step = plan->mounts.items; step < plan->mounts.items + root_steps;
	     step++) {
		if (step->kind == PLAN_SYMLINK && path_is_within(target, step->target)) {
			step->kind = PLAN_DIRECTORY;
			step->mode = 0755;
		}
	}
}

static bool
root_provides(const struct sandbox_plan *plan, size_t root_steps, const char *path)
{
	for (const struct plan_mount *step = plan->mounts.items;
	     step < plan->mounts.items + root_steps; step++) {
		bool filled = step->kind == PLAN_BIND || step->kind == PLAN_PROC;

		if (path_is_within(step->target, path) ||
		    (filled && path_is_within(path, step->target)))
			return true;
	}
	return false;
}

static int
compare_links(const void *a, const void *b)
{
	return strcmp(((const struct location_link *)a)->path,
		      ((const struct location_link *)b)->path);
}

/* Repeats the host's links inside, so that each path is also found under the name it was given. */
static void
add_links(struct decision *decision, size_t root_steps)
{
	struct sandbox_plan *plan = decision->plan;
	struct location all = { 0 };

	FOR_EACH_IN(bind, decision->binds)
		FOR_EACH_IN(link, bind->location.links)
			*ARENA_APPEND(&decision->arena, all.links) = *link;
	if (all.links.count == 0)
		return;
	qsort(all.links.items, all.links.count, sizeof(*all.links.items), compare_links);
	FOR_EACH_IN(link, all.links) {
		if ((link > all.links.items && same(link[-1].path, link->path)) ||
		    (decision->archive.real && path_is_within(link->path, ARCHIVE_TARGET)) ||
		    root_provides(plan, root_steps, link->path))
			continue;
		make_way(plan, root_steps, link->path);
		plan_add_mount(plan, (struct plan_mount){ PLAN_SYMLINK, .source = link->text,
							  .target = link->path });
	}
}

static void
add_bind(struct decision *decision, const struct bind *bind)
{
	struct sandbox_plan *plan = decision->plan;
	const char *path = bind->location.real;
	struct plan_mount step = { PLAN_BIND, PLAN_RESOLVED, .source = path, .target = path };
	const struct bind *writable = binds_find(decision, path, BIND_WRITES);

	if (writable == bind && !(bind->roles & BIND_FLAG_READ))
		step.flags |= PLAN_WRITABLE;
	if (same(path, plan->workspace.git_common ?: "") && !path_is_within(path, plan->workdir))
		step.flags |= PLAN_MEASURED;
	plan_add_mount(plan, step);
	/* Or else the command could rename a parent, and put its own files under this name. */
	if (writable && writable != bind)
		plan_add_mount(plan, (struct plan_mount){ PLAN_PROTECT, .target = path });
}

void
binds_add_mounts(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	size_t root_steps = plan->mounts.count;

	add_links(decision, root_steps);
	FOR_EACH_IN(bind, decision->binds) {
		if (bind != first_at(decision, bind->location.real))
			continue;
		make_way(plan, root_steps, bind->location.real);
		add_bind(decision, bind);
	}
	if (decision->archive.real)
		plan_add_mount(plan, (struct plan_mount){ PLAN_BIND, PLAN_RESOLVED,
							  .source = decision->archive.real,
							  .target = ARCHIVE_TARGET });
}
