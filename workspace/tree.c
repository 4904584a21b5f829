#include "workspace/tree.h"

#include <stdio.h>

#include "base/error.h"
#include "base/fd.h"

#define OPEN_LEVELS 64 /* a directory further up is closed, and found again through ".." */
#define LISTING_CHUNK (32 << 10)
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW)

struct tree_note {
	uint64_t device, inode;
	uint32_t own_mode, given_mode;
};

struct tree_level {
	int fd;
	char *name;
	struct stat status;
	bool sets_mode; /* as it is left */
	mode_t mode;
	bool is_noted;
	off_t note_at;
	bool listed;
	char *listing; /* as getdents64() gives it */
	const struct dirent64 **entries;
	size_t count, next;
};

static struct tree_level *
current(const struct tree *tree)
{
	return &tree->levels[tree->depth];
}

struct link_path {
	char text[32];
};

/* An O_PATH descriptor takes neither fchmod() nor read(), but its link in /proc does. */
static struct link_path
link_to(int fd)
{
	struct link_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static bool
lacks(const struct stat *status, mode_t needs)
{
	return (status->st_mode & needs) != needs && geteuid() != 0;
}

/* Returns whether it changed the mode. */
static bool
permit(int fd, const struct stat *status, mode_t needs)
{
	return lacks(status, needs) &&
	       chmod(link_to(fd).text, (status->st_mode & ALLPERMS) | needs) == 0;
}

static void
apply_leftovers(const struct tree *tree, int fd, struct stat *status)
{
	for (size_t i = 0; i < tree->leftover_count; i++) {
		const struct tree_note *note = &tree->leftovers[i];

		if (note->inode == status->st_ino && note->device == status->st_dev &&
		    note->given_mode == status->st_mode &&
		    chmod(link_to(fd).text, note->own_mode & ALLPERMS) == 0)
			status->st_mode = note->own_mode;
	}
}

/* The walk goes on without the note if the disk is full, since held files must still be found. */
static void
write_note(const struct tree *tree, struct tree_level *level)
{
	const struct stat *status = &level->status;
	const struct tree_note note = { status->st_dev, status->st_ino, status->st_mode,
					status->st_mode | tree->needs };

	level->note_at = lseek(tree->notes, 0, SEEK_END);
	level->is_noted = write(tree->notes, &note, sizeof(note)) > 0;
}

static void
read_leftovers(struct tree *tree)
{
	off_t size = lseek(tree->notes, 0, SEEK_END);

	if (size <= 0)
		return;
	tree->leftovers = must(malloc(size));
	if (pread(tree->notes, tree->leftovers, size, 0) == size)
		tree->leftover_count = size / sizeof(*tree->leftovers);
}

/* Takes `found` over. */
static int
open_level(const struct tree *tree, struct tree_level *level, int found, bool is_path)
{
	AUTO_CLOSE int fd = found;

	TRY(fd);
	if (fstat(fd, &level->status) < 0)
		return -errno;
	apply_leftovers(tree, fd, &level->status);
	if (tree->notes >= 0 && lacks(&level->status, tree->needs))
		write_note(tree, level);
	level->mode = level->status.st_mode & ALLPERMS;
	level->sets_mode = permit(fd, &level->status, tree->needs);
	level->fd = is_path ? fd_open(fd, ".", DIRECTORY_FLAGS, 0, 0) : fd_take(&fd);
	return MIN(level->fd, 0);
}

/* A directory of somebody else's keeps its mode, which is no failure. */
static int
close_level(const struct tree *tree, struct tree_level *level)
{
	int status = 0;

	if (level->sets_mode && level->fd >= 0 && fchmod(level->fd, level->mode) < 0 &&
	    errno != EPERM)
		status = -errno;
	if (level->is_noted)
		(void)!ftruncate(tree->notes, level->note_at);
	fd_close(&level->fd);
	free(level->name);
	free(level->listing);
	free(level->entries);
	return status;
}

int
tree_open_with_notes(struct tree *tree, int top, mode_t needs, int notes)
{
	struct tree_level level = { .fd = -1 };
	int copy, status;

	*tree = (struct tree){ .needs = needs, .room = 1, .notes = notes };
	if (notes >= 0)
		read_leftovers(tree);
	copy = fcntl(top, F_DUPFD_CLOEXEC, 0);
	status = open_level(tree, &level, copy < 0 ? -errno : copy, true);
	if (status < 0) {
		free(TAKE(tree->leftovers));
		return status;
	}
	tree->levels = must(malloc(sizeof(level)));
	tree->levels[0] = level;
	return 0;
}

int
tree_open(struct tree *tree, int top, mode_t needs)
{
	return tree_open_with_notes(tree, top, needs, -1);
}

void
tree_close(struct tree *tree)
{
	if (!tree->levels)
		return;
	while (tree->depth > 0)
		tree_leave(tree);
	close_level(tree, tree->levels);
	free(TAKE(tree->leftovers));
	free(TAKE(tree->levels));
}

int
tree_enter(struct tree *tree, const char *name)
{
	const uint64_t resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS;
	struct tree_level level = { .fd = -1 };
	int fd = fd_open(tree_fd(tree), name, DIRECTORY_FLAGS, 0, resolve);
	bool is_closed = fd == -EACCES;

	if (is_closed)
		fd = fd_open(tree_fd(tree), name, DIRECTORY_FLAGS | O_PATH, 0, resolve);
	TRY(open_level(tree, &level, fd, is_closed));
	level.name = must(strdup(name));
	if (++tree->depth == tree->room) {
		tree->room *= 2;
		tree->levels = must(reallocarray(tree->levels, tree->room, sizeof(level)));
	}
	*current(tree) = level;
	if (tree->depth > OPEN_LEVELS)
		fd_close(&tree->levels[tree->depth - OPEN_LEVELS].fd);
	return 0;
}

static int
find_again(struct tree_level *parent, int child)
{
	AUTO_CLOSE int fd = fd_open(child, "..", DIRECTORY_FLAGS, 0, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_dev != parent->status.st_dev ||
	    status.st_ino != parent->status.st_ino)
		return -ESTALE;
	parent->fd = fd_take(&fd);
	return 0;
}

int
tree_leave(struct tree *tree)
{
	struct tree_level *level = &tree->levels[tree->depth--];
	int status = current(tree)->fd < 0 ? find_again(current(tree), level->fd) : 0;
	int closed = close_level(tree, level);

	return status < 0 ? status : closed;
}

int
tree_fd(const struct tree *tree)
{
	return current(tree)->fd;
}

const struct stat *
tree_status(const struct tree *tree)
{
	return &current(tree)->status;
}

bool
tree_is_on_another_device(const struct tree *tree)
{
	return tree->depth > 0 && current(tree)->status.st_dev != current(tree)[-1].status.st_dev;
}

void
tree_leave_with_mode(struct tree *tree, mode_t mode)
{
	current(tree)->sets_mode = true;
	current(tree)->mode = mode & ALLPERMS;
}

char *
tree_path(const struct tree *tree, struct arena *arena, const char *name)
{
	size_t size = strlen(name) + 1;
	char *path, *end;

	for (size_t depth = 1; depth <= tree->depth; depth++)
		size += strlen(tree->levels[depth].name) + 1;
	path = end = arena_alloc(arena, size);
	for (size_t depth = 1; depth <= tree->depth; depth++)
		end = stpcpy(stpcpy(end, tree->levels[depth].name), "/");
	stpcpy(end, name);
	return path;
}

static int
compare_entries(const void *a, const void *b)
{
	return strcmp((*(const struct dirent64 *const *)a)->d_name,
		      (*(const struct dirent64 *const *)b)->d_name);
}

/* A directory that has been removed gives ENOENT, and is empty. */
static ssize_t
read_listing(struct tree_level *level)
{
	size_t size = 0, room = 0;
	ssize_t got;

	do {
		if (room - size < LISTING_CHUNK / 2) {
			room = MAX(2 * room, LISTING_CHUNK);
			level->listing = must(realloc(level->listing, room));
		}
		got = getdents64(level->fd, level->listing + size, room - size);
		size += MAX(got, 0);
	} while (got > 0);
	if (got < 0 && errno != ENOENT)
		return -errno;
	level->listing = must(realloc(level->listing, size + 1));
	return (ssize_t)size;
}

static int
list(struct tree_level *level)
{
	ssize_t size = level->listed ? 0 : read_listing(level);
	struct dirent64 *entry;
	struct stat status;

	if (size <= 0)
		return (int)size;
	level->listed = true;
	level->entries = must(calloc(size / offsetof(struct dirent64, d_name), sizeof(void *)));
	for (ssize_t at = 0; at < size; at += entry->d_reclen) {
		entry = (struct dirent64 *)(level->listing + at);
		if (entry->d_type == DT_UNKNOWN &&
		    fstatat(level->fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
			entry->d_type = IFTODT(status.st_mode);
		if (!same(entry->d_name, ".") && !same(entry->d_name, ".."))
			level->entries[level->count++] = entry;
	}
	qsort(level->entries, level->count, sizeof(void *), compare_entries);
	return 0;
}

int
tree_next(struct tree *tree, const struct dirent64 **entry)
{
	struct tree_level *level = current(tree);

	TRY(list(level));
	*entry = level->next < level->count ? level->entries[level->next++] : NULL;
	return 0;
}

static int
compare_name(const void *name, const void *entry)
{
	return strcmp(name, (*(const struct dirent64 *const *)entry)->d_name);
}

bool
tree_has(struct tree *tree, const char *name)
{
	struct tree_level *level = current(tree);

	return list(level) == 0 && level->count > 0 &&
	       bsearch(name, level->entries, level->count, sizeof(void *), compare_name);
}

static int
open_closed_file(const struct tree *tree, const char *name, int flags)
{
	AUTO_CLOSE int path = fd_open(tree_fd(tree), name, O_PATH | O_NOFOLLOW, 0, RESOLVE_BENEATH);
	struct stat status;
	int fd;

	TRY(path);
	if (fstat(path, &status) < 0 || !S_ISREG(status.st_mode) || !permit(path, &status, S_IRUSR))
		return -EACCES;
	fd = fd_open(AT_FDCWD, link_to(path).text, flags, 0, 0);
	chmod(link_to(path).text, status.st_mode & ALLPERMS);
	return fd;
}

/* O_NONBLOCK, since a FIFO may have taken the file's place. */
int
tree_open_file(const struct tree *tree, const char *name, struct stat *status)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
	AUTO_CLOSE int fd = fd_open(tree_fd(tree), name, flags | O_NOFOLLOW, 0, RESOLVE_BENEATH);

	if (fd == -EACCES)
		fd = open_closed_file(tree, name, flags);
	TRY(fd);
	if (fstat(fd, status) < 0)
		return -errno;
	return S_ISREG(status->st_mode) ? fd_take(&fd) : -EINVAL;
}

static int
remove_or_enter(struct tree *tree, const char *name)
{
	if (unlinkat(tree_fd(tree), name, 0) == 0 || errno == ENOENT)
		return 0;
	return errno == EISDIR ? tree_enter(tree, name) : -errno;
}

static int
leave_and_remove(struct tree *tree)
{
	AUTO_FREE char *name = TAKE(current(tree)->name);

	TRY(tree_leave(tree));
	return unlinkat(tree_fd(tree), name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno : 0;
}

int
tree_remove(int directory, const char *name)
{
	AUTO_TREE struct tree tree = { 0 };
	const struct dirent64 *entry;

	TRY(tree_open(&tree, directory, S_IRWXU));
	TRY(remove_or_enter(&tree, name));
	while (tree.depth > 0) {
		TRY(tree_next(&tree, &entry));
		TRY(entry ? remove_or_enter(&tree, entry->d_name) : leave_and_remove(&tree));
	}
	return 0;
}
