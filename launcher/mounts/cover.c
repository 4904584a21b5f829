/*
 * A mount point cannot be renamed, replaced or removed. So a path is protected by mounting it
 * read-only on itself, and kept in its place by mounting each parent on itself as it is.
 */
#include "launcher/mounts/cover.h"

#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

#define MOST_LINKS 40

/*
 * What is mounted on a hidden path. An unreadable file is a socket: git will not record one, and
 * programs that load an optional file, such as .env, pass over what is not a regular file.
 */
static const struct blank {
	const char *path;
	mode_t mode;
	bool unreadable;
} blanks[] = {
	{ "/.blank-file", S_IFREG | 0444, false },
	{ "/.blank-directory", S_IFDIR | 0555, false },
	{ "/.closed-file", S_IFSOCK, true },
	{ "/.closed-directory", S_IFDIR, true },
};

static int
mount_over(struct mount_tree *tree, int source, int target, uint64_t attributes)
{
	AUTO_CLOSE int mount = mount_copy(source, attributes);

	TRY(mount);
	return tree_attach(tree, mount, target);
}

static int
hide(struct mount_tree *tree, const struct plan_mount *step, int target, mode_t type)
{
	const struct blank *chosen = blanks;
	AUTO_CLOSE int blank = -1;

	while (S_ISDIR(chosen->mode) != S_ISDIR(type) ||
	       chosen->unreadable != !!(step->flags & PLAN_UNREADABLE))
		chosen++;
	blank = tree_ensure(tree, chosen->path, chosen->mode, 0);
	TRY(blank);
	return mount_over(tree, blank, target, MOUNT_ATTR_RDONLY);
}

/*
 * Only the host's directories need it; a pin on the root's tmpfs would outlast its turning
 * read-only.
 */
static int
pin(struct mount_tree *tree, int fd, const struct statx *status)
{
	struct statvfs mount;

	if ((status->stx_attributes & STATX_ATTR_MOUNT_ROOT) || tree_is_own(tree, fd))
		return 0;
	if (fstatvfs(fd, &mount) < 0)
		return -errno;
	return mount.f_flag & ST_RDONLY ? 0 : mount_over(tree, fd, fd, 0);
}

/* A walk down the target, one name at a time. `here` never holds a symlink. */
struct walk {
	const char *here, *rest;
	unsigned links;
};

/* The link itself is pinned already; what it leads to must be covered as well. */
static int
follow(struct mount_tree *tree, struct walk *walk, int link)
{
	char target[PATH_MAX] = "";

	if (++walk->links > MOST_LINKS)
		return -ELOOP;
	if (readlinkat(link, "", target, sizeof(target) - 1) < 0)
		return -errno;
	if (target[0] == '/')
		walk->here = "";
	walk->rest = arena_printf(&tree->arena, "%s/%s", target, walk->rest);
	return 1;
}

/* Returns 1 if there is further to go. */
static int
advance(struct mount_tree *tree, struct walk *walk, const struct plan_mount *step)
{
	const char *name = walk->rest + strspn(walk->rest, "/"), *end = strchrnul(name, '/');
	const char *path =
		arena_printf(&tree->arena, "%s/%.*s", walk->here, (int)(end - name), name);
	AUTO_CLOSE int fd = tree_lookup(tree, path, O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
	struct statx status;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) < 0)
		return -errno;
	walk->rest = end + strspn(end, "/");
	if (S_ISLNK(status.stx_mode)) {
		TRY(pin(tree, fd, &status));
		return follow(tree, walk, fd);
	}
	if (*walk->rest && S_ISDIR(status.stx_mode)) {
		TRY(pin(tree, fd, &status));
		walk->here = path;
		return 1;
	}
	if (step->kind == PLAN_PIN)
		return pin(tree, fd, &status);
	/* A file where a directory was expected, such as a work tree's .git, is protected whole. */
	if (step->kind == PLAN_HIDE && !*walk->rest)
		return hide(tree, step, fd, status.stx_mode);
	/* A link may lead off the host's files, where there is nothing to protect. */
	return tree_is_own(tree, fd) ? 0 : mount_over(tree, fd, fd, MOUNT_ATTR_RDONLY);
}

static int
cover(struct mount_tree *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int fd = tree_lookup(tree, step->target, 0, RESOLVE_NO_SYMLINKS);
	struct walk walk = { .here = "", .rest = step->target };
	struct stat found;
	int status;

	if (fd == -ENOENT)
		return 0;
	/* Nothing in /proc can be moved. */
	if (fd >= 0 && step->kind == PLAN_HIDE && starts_with(step->target, "/proc/"))
		return fstat(fd, &found) < 0 ? -errno : hide(tree, step, fd, found.st_mode);
	while ((status = advance(tree, &walk, step)) > 0)
		;
	return status;
}

/* In a fresh /proc, one call binds the first hidden file on each of the next. */
int
cover_apply(struct mount_tree *tree, const struct plan_mount *step)
{
	bool in_proc = step->kind == PLAN_HIDE && starts_with(step->target, "/proc/") &&
		       !strchr(step->target + strlen("/proc/"), '/');
	struct stat status;

	if (in_proc && tree->hidden && fchdir(tree->root) == 0 &&
	    mount(tree->hidden + 1, step->target + 1, NULL, MS_BIND, NULL) == 0)
		return 0;
	TRY(cover(tree, step));
	if (in_proc && fstatat(tree->root, step->target + 1, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISREG(status.st_mode))
		tree->hidden = step->target;
	return 0;
}

void
cover_finish(const struct mount_tree *tree)
{
	FOR_EACH(blank, blanks)
		unlinkat(tree->root, blank->path + 1, S_ISDIR(blank->mode) ? AT_REMOVEDIR : 0);
}
