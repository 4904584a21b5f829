/*
 * An image's entries, as read-only binds and links in the sandbox's own root. Mount points can be
 * made only there, so a directory with another step's target below it is opened up: its entries
 * are added in its place. No symlink of the image is followed; each is made again inside.
 */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/request/decision.h"

struct layout {
	struct decision *decision;
	const char *root; /* on the host */
	struct {
		struct plan_mount *items;
		size_t count;
	} others; /* the plan's steps, which follow the image's; a NULL target drops one */
};

int
image_choose(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;

	if (!decision->level->image)
		return 0;
	TRY(image_open(&decision->arena, decision->level->image, &decision->image));
	plan->image = arena_copy(&plan->arena, decision->image.name);
	plan->image_lock = decision->image.lock;
	return 0;
}

enum claim {
	CLAIM_NONE,
	CLAIM_BELOW,
	CLAIM_WHOLE,
};

/* A link copied from the host gives way: the host's /lib need not be the image's. */
static enum claim
settle(struct layout *layout, const char *path)
{
	enum claim claim =
		same(path, "/dev") || same(path, "/run/osabox") ? CLAIM_WHOLE : CLAIM_NONE;

	FOR_EACH_IN(step, layout->others) {
		if (claim == CLAIM_WHOLE || !step->target || step->kind >= PLAN_PROTECT ||
		    !path_is_within(step->target, path))
			continue;
		if (!same(step->target, path))
			claim = CLAIM_BELOW;
		else if (step->kind == PLAN_SYMLINK)
			step->target = NULL;
		else
			claim = CLAIM_WHOLE;
	}
	return claim;
}

static int
add_link(struct sandbox_plan *plan, int parent, const char *name, const char *path)
{
	char text[PATH_MAX] = "";

	if (readlinkat(parent, name, text, sizeof(text) - 1) < 0)
		return -errno;
	plan_add_mount(plan, (struct plan_mount){ PLAN_SYMLINK, .source = text, .target = path });
	return 0;
}

/* A mount costs far more than looking. A count of links above 2 shows a subdirectory. */
static bool
is_empty(struct arena *arena, int parent, const char *name, const struct stat *status)
{
	struct strings names = { 0 };

	return S_ISDIR(status->st_mode) && status->st_nlink <= 2 &&
	       image_read_directory(arena, parent, name, &names) == 0 && names.count == 0;
}

/* NOLINTBEGIN(misc-no-recursion): once for each part of another step's target */
static int add_entries(struct layout *layout, const char *directory);

static int
add_entry(struct layout *layout, int parent, const char *name, const char *path)
{
	struct arena *arena = &layout->decision->arena;
	struct sandbox_plan *plan = layout->decision->plan;
	enum claim claim = settle(layout, path);
	struct plan_mount step = { PLAN_DIRECTORY, .mode = 0755, .target = path };
	struct stat status;

	if (claim == CLAIM_WHOLE)
		return 0;
	if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	if (claim == CLAIM_BELOW)
		return S_ISDIR(status.st_mode) ? add_entries(layout, path) : 0;
	if (S_ISLNK(status.st_mode))
		return add_link(plan, parent, name, path);
	if (!is_empty(arena, parent, name, &status))
		step = (struct plan_mount){ PLAN_BIND, PLAN_RESOLVED, .target = path,
					    .source = arena_printf(arena, "%s%s", layout->root,
								   path) };
	plan_add_mount(plan, step);
	return 0;
}

static int
add_entries(struct layout *layout, const char *directory)
{
	struct arena *arena = &layout->decision->arena;
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, arena_printf(arena, "%s%s", layout->root, directory),
				    O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	struct strings names = { 0 };

	TRY(fd);
	TRY(image_read_directory(arena, fd, ".", &names));
	FOR_EACH_IN(name, names)
		TRY(add_entry(layout, fd, *name, arena_printf(arena, "%s/%s", directory, *name)));
	return 0;
}
/* NOLINTEND(misc-no-recursion) */

/* The image's /etc has links to where these go. What the caller binds there stays. */
static void
move_own_files(struct layout *layout)
{
	FOR_EACH_IN(step, layout->others)
		if ((step->kind == PLAN_FILE && starts_with(step->target, "/etc/")) ||
		    (step->kind == PLAN_SYMLINK && same(step->target, "/etc/mtab")))
			step->target = arena_printf(&layout->decision->arena, IMAGE_OWN_ETC "%s",
						    step->target + strlen("/etc"));
}

int
image_add_mounts(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	struct layout layout = { decision, .others = { plan->mounts.items, plan->mounts.count } };
	int status;

	if (!plan->image)
		return 0;
	layout.root = arena_printf(&decision->arena, "%s/root", decision->image.tree);
	plan->mounts.items = NULL;
	plan->mounts.count = 0;
	move_own_files(&layout);
	status = add_entries(&layout, "");
	FOR_EACH_IN(step, layout.others)
		if (step->target)
			plan_add_mount(plan, *step);
	if (status < 0)
		return error_set(status,
				 "cannot read the image %s: %m. Import it again with `osaboxctl "
				 "image import %s SOURCE`.",
				 plan->image, plan->image);
	return 0;
}
