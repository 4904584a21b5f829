#include "policy/request/location.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

#define LINKS_MAX 40 /* the kernel's own bound */

struct walk {
	struct arena *arena;
	struct location *location;
	const char *rest;
	char real[PATH_MAX]; /* empty at the root */
};

static void
step_up(struct walk *walk)
{
	char *slash = strrchr(walk->real, '/');

	if (slash)
		*slash = '\0';
}

static int
step_down(struct walk *walk, const char *name, size_t length)
{
	size_t used = strlen(walk->real);

	if (used + 1 + length >= sizeof(walk->real))
		return -ENAMETOOLONG;
	walk->real[used] = '/';
	*(char *)mempcpy(walk->real + used + 1, name, length) = '\0';
	return 0;
}

/* If the walk stands on a symlink, notes it and puts its text before the rest of the path. */
static int
follow(struct walk *walk)
{
	char text[PATH_MAX];
	ssize_t length = readlink(walk->real, text, sizeof(text));
	struct location_link *link;

	if (length < 0)
		return errno == EINVAL ? 0 : -errno;
	if (walk->location->links.count == LINKS_MAX)
		return -ELOOP;
	link = ARENA_APPEND(walk->arena, walk->location->links);
	link->path = arena_copy(walk->arena, walk->real);
	link->text = arena_copy_bytes(walk->arena, text, length);
	walk->rest = arena_printf(walk->arena, "%s/%s", link->text, walk->rest);
	if (link->text[0] == '/')
		walk->real[0] = '\0';
	else
		step_up(walk);
	return 0;
}

static void
walk_to_end(struct walk *walk, bool has_links)
{
	int *status = &walk->location->status;

	while (*(walk->rest += strspn(walk->rest, "/"))) {
		const char *name = walk->rest;
		size_t length = strcspn(name, "/");

		walk->rest += length;
		if (length == 1 && name[0] == '.')
			continue;
		if (length == 2 && starts_with(name, ".."))
			step_up(walk);
		else if (step_down(walk, name, length) < 0)
			*status = -ENAMETOOLONG;
		else if (has_links && *status == 0)
			*status = follow(walk);
	}
}

struct location
location_find(struct arena *arena, const char *path)
{
	struct location location = { .named = arena_copy(arena, path) };
	struct walk walk = { arena, &location, .rest = path };
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);

	if (fd < 0 && fd != -ELOOP)
		location.status = fd;
	if (path[0] != '/' && !getcwd(walk.real, sizeof(walk.real))) {
		location.status = -errno;
		walk.real[0] = '\0';
	}
	if (same(walk.real, "/"))
		walk.real[0] = '\0';
	walk_to_end(&walk, fd == -ELOOP);
	location.real = arena_copy(arena, walk.real[0] ? walk.real : "/");
	return location;
}

struct location
location_find_directory(struct arena *arena, const char *path)
{
	struct location location = location_find(arena, path);
	struct stat found;

	if (location.status == 0 && stat(location.real, &found) == 0 && !S_ISDIR(found.st_mode))
		location.status = -ENOTDIR;
	return location;
}

int
location_refuse_link(const struct location *location, const struct location_link *link,
		     const char *writable)
{
	return error_set(-ELOOP,
			 "%s leads through the symlink %s (to %s), which a sandbox that can write "
			 "%s may have planted. Remove the link, or name the real path if you "
			 "trust it.",
			 location->named, link->path, link->text, writable);
}
