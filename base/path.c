#include "base/path.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

bool
path_is_within(const char *path, const char *directory)
{
	size_t length = same(directory, "/") ? 0 : strlen(directory);

	return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

char *
path_normalize(struct arena *arena, const char *directory, const char *path)
{
	char *rest = arena_printf(arena, "%s/%s", *path == '/' ? "" : directory, path);
	char *normal = arena_alloc(arena, strlen(rest) + 2), *end = normal;

	for (const char *name; (name = strsep(&rest, "/"));) {
		if (same(name, "..") && end > normal)
			*(end = strrchr(normal, '/')) = '\0';
		else if (*name && !same(name, ".") && !same(name, ".."))
			end = stpcpy(stpcpy(end, "/"), name);
	}
	if (end == normal)
		stpcpy(end, "/");
	return normal;
}

int
path_make_directory(const char *path, mode_t mode)
{
	AUTO_FREE char *partial = NULL;
	int fd = fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);

	if (fd != -ENOENT || !*path)
		return fd;
	partial = must(strdup(path));
	for (char *end = partial; *end;) {
		end = strchrnul(end + 1, '/');
		*end = '\0';
		if (mkdir(partial, mode) < 0 && errno != EEXIST)
			return -errno;
		*end = path[end - partial];
	}
	return fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);
}

int
path_make_entry(int parent, const char *name, mode_t mode)
{
	if (S_ISDIR(mode))
		return mkdirat(parent, name, mode & ALLPERMS) < 0 ? -errno : 0;
	return mknodat(parent, name, mode, 0) < 0 ? -errno : 0;
}

int
path_make_symlink(int parent, const char *name, const char *text)
{
	char found[PATH_MAX] = "";

	if (symlinkat(text, parent, name) == 0)
		return 0;
	if (errno != EEXIST)
		return -errno;
	return readlinkat(parent, name, found, sizeof(found) - 1) > 0 && same(found, text)
		       ? 0
		       : -EEXIST;
}
