#include "workspace/home.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/text.h"
#include "workspace/tree.h"

#define HOMES "homes"
#define OWNER "owner"
#define FILES "files"
#define HEADING "osabox-home 1\n"
#define OWNER_BYTES_MAX (PATH_MAX + 512)
#define SESSION_HOME_KEPT_S (7 * 86400)

static int
open_directory(int parent, const char *name)
{
	return fd_open(parent, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static int
open_homes(struct arena *arena, const char **path)
{
	AUTO_CLOSE int homes = place_open_state(HOMES);
	AUTO_FREE char *real = NULL;

	TRY(homes);
	real = realpath(place_path(arena, PLACE_STATE), NULL);
	if (!real)
		return error_set(-errno, "cannot find Osabox's state directory: %m.");
	*path = arena_printf(arena, "%s/" HOMES, real);
	return fd_take(&homes);
}

static const char *
owner_text(struct arena *arena, const struct home_owner *owner)
{
	char *who = arena_printf(arena, "%s\n%s", owner->agent ?: "", owner->trust ?: "");

	for (char *letter = who; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return arena_printf(arena, HEADING "%s\n%s\n%s", plan_home_names[owner->kind], who,
			    owner->name);
}

static struct home_owner
parse_owner(char *text)
{
	char *rest = starts_with(text, HEADING) ? text + strlen(HEADING) : NULL;
	const char *kind = strsep(&rest, "\n"), *agent = strsep(&rest, "\n");
	const char *trust = strsep(&rest, "\n");

	for (enum plan_home each = PLAN_HOME_SESSION; rest && each < PLAN_HOME_COUNT; each++)
		if (same(kind, plan_home_names[each]))
			return (struct home_owner){ each, *agent ? agent : NULL,
						    *trust ? trust : NULL, rest };
	return (struct home_owner){ 0 };
}

/* A home that was removed while we waited for its lock is made again. */
static int
lock_shared(int homes, const char *id)
{
	for (;;) {
		AUTO_CLOSE int fd = -1;
		struct stat status;

		if (mkdirat(homes, id, 0700) < 0 && errno != EEXIST)
			return -errno;
		fd = open_directory(homes, id);
		if (fd == -ENOENT)
			continue;
		TRY(fd);
		if (flock(fd, LOCK_SH) < 0 || fstat(fd, &status) < 0)
			return -errno;
		if (status.st_nlink > 0)
			return fd_take(&fd);
	}
}

/* Two owners can have one hash, and must not have one home. */
static int
claim(int home, const char *text)
{
	AUTO_CLOSE int fd = fd_open(home, OWNER, O_RDWR | O_CREAT, 0600, RESOLVE_NO_SYMLINKS);
	char stored[OWNER_BYTES_MAX] = "";

	TRY(fd);
	if (flock(fd, LOCK_EX) < 0 || pread(fd, stored, sizeof(stored) - 1, 0) < 0)
		return -errno;
	if (!*stored) {
		int status = fd_write_all(fd, text, strlen(text));

		if (status < 0)
			(void)!ftruncate(fd, 0);
		return status;
	}
	futimens(fd, NULL);
	return same(stored, text) ? 0 : -EEXIST;
}

/* Returns 1 if it is new. A command may have closed its home, even to the next command. */
static int
make_files(int home)
{
	if (mkdirat(home, FILES, 0700) == 0)
		return 1;
	return errno == EEXIST && fchmodat(home, FILES, 0700, 0) == 0 ? 0 : -errno;
}

/* A name that is given only to `osabox run --session` has no end at which to remove its home. */
static void
remove_stale_sessions(struct arena *arena)
{
	struct homes homes = { 0 };

	home_list(arena, &homes);
	FOR_EACH_IN(home, homes)
		if (home->owner.kind == PLAN_HOME_SESSION && !home->in_use &&
		    time(NULL) - home->used > SESSION_HOME_KEPT_S)
			home_remove(home);
}

int
home_open(struct arena *arena, const struct home_owner *owner, const char **files)
{
	AUTO_ARENA struct arena scratch = { 0 };
	const char *text = owner_text(&scratch, owner), *path = NULL;
	const char *id = arena_printf(&scratch, "%016" PRIx64, text_hash(text));
	AUTO_CLOSE int homes = open_homes(&scratch, &path), home = -1;
	int status;

	TRY(homes);
	home = lock_shared(homes, id);
	status = home < 0 ? home : claim(home, text);
	if (status == -EEXIST)
		return error_set(status,
				 "the home %s is damaged, or is another's. Remove it with "
				 "`osaboxctl home remove %s`.",
				 id, id);
	if (status == 0)
		status = make_files(home);
	if (status < 0)
		return error_set(status, "cannot make a home in %s: %m.", path);
	if (status > 0 && owner->kind == PLAN_HOME_SESSION)
		remove_stale_sessions(&scratch);
	*files = arena_printf(arena, "%s/%s/" FILES, path, id);
	return fd_take(&home);
}

static const char *
directory_of(struct arena *arena, const char *files)
{
	return arena_copy_bytes(arena, files, strrchr(files, '/') - files);
}

/* `owner` goes last, so that a removal that was cut short leaves a home that is still listed. */
static int
remove_locked(int home, const char *directory)
{
	TRY(tree_remove(home, FILES));
	TRY(tree_remove(home, OWNER));
	return rmdir(directory) < 0 && errno != ENOENT ? -errno : 0;
}

void
home_release(const char *files, int lock, bool discard)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int home = lock;

	if (flock(home, LOCK_EX | LOCK_NB) == 0 &&
	    (discard || unlinkat(home, FILES, AT_REMOVEDIR) == 0))
		remove_locked(home, directory_of(&arena, files));
	flock(home, LOCK_UN); /* a child may still have the descriptor */
}

static void
add_home(struct arena *arena, int parent, const char *path, const char *id, struct homes *homes)
{
	AUTO_CLOSE int fd = open_directory(parent, id);
	char text[OWNER_BYTES_MAX] = "";
	struct stat status = { 0 };

	if (fd < 0)
		return;
	fd_read_file(fd, OWNER, text, sizeof(text));
	fstatat(fd, OWNER, &status, 0);
	*ARENA_APPEND(arena, *homes) = (struct home){
		.id = arena_copy(arena, id),
		.owner = parse_owner(arena_copy(arena, text)),
		.files = arena_printf(arena, "%s/%s/" FILES, path, id),
		.used = status.st_mtime,
		.in_use = flock(fd, LOCK_EX | LOCK_NB) < 0,
	};
}

int
home_list(struct arena *arena, struct homes *homes)
{
	const char *path = NULL;
	AUTO_CLOSE int fd = open_homes(arena, &path);
	AUTO_TREE struct tree tree = { 0 };
	const struct dirent64 *entry;
	int status;

	TRY(fd);
	status = tree_open(&tree, fd, 0);
	while (status == 0 && (status = tree_next(&tree, &entry)) == 0 && entry)
		add_home(arena, fd, path, entry->d_name, homes);
	return status < 0 ? error_set(status, "cannot read %s: %m.", path) : 0;
}

uint64_t
home_measure(const struct home *home)
{
	AUTO_CLOSE int fd = open_directory(AT_FDCWD, home->files);
	AUTO_TREE struct tree tree = { 0 };
	const struct dirent64 *entry;
	struct stat status;
	uint64_t bytes = 0;

	if (fd < 0 || tree_open(&tree, fd, 0) < 0)
		return 0;
	while (tree_next(&tree, &entry) == 0) {
		if (!entry && (tree.depth == 0 || tree_leave(&tree) < 0))
			break;
		if (!entry ||
		    fstatat(tree_fd(&tree), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
		if (S_ISDIR(status.st_mode))
			tree_enter(&tree, entry->d_name);
	}
	return bytes;
}

int
home_remove(const struct home *home)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *directory = directory_of(&arena, home->files);
	AUTO_CLOSE int fd = open_directory(AT_FDCWD, directory);
	int status;

	if (fd == -ENOENT)
		return 0;
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(-EBUSY,
				 "the home %s is in use. End its runs and sessions first: see "
				 "`osaboxctl ps`.",
				 home->id);
	status = fd < 0 ? fd : remove_locked(fd, directory);
	return status < 0 ? error_set(status, "cannot remove %s: %m.", directory) : 0;
}
