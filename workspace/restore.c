/*
 * No file is ever written in place: it may be a hard link to one outside. A new one is made under
 * a name that no command can guess, and renamed.
 */
#include "workspace/restore.h"

#include <stdio.h>

#include "base/error.h"
#include "base/fd.h"
#include "plan/result.h"
#include "workspace/scan.h"
#include "workspace/tree.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

struct restoring {
	const struct pack *pack;
	struct changes *list;
	enum restore_manner manner;
	struct tree tree;
	struct arena arena;
	struct {
		struct change **items; /* by depth: the directories that the tree is in */
		size_t count;
	} entered;
	char partial[sizeof(PARTIAL_PREFIX) + RESULT_ID_LENGTH];
	int status;
};

static void
leave_alone(struct change *change)
{
	if (!file_same(change->before, change->after))
		change->flags |= CHANGE_CONFLICT;
	change->after = change->before;
}

/* These mean that the tree is no longer as it was seen, which is no failure. */
static void
give_up(struct restoring *restoring, struct change *change, int code)
{
	bool has_changed = code == -EEXIST || code == -ENOENT || code == -ENOTEMPTY ||
			   code == -ENOTDIR || code == -EISDIR || code == -ELOOP;

	leave_alone(change);
	if (!has_changed && restoring->status == 0)
		restoring->status =
			error_set(code, "cannot restore %.400s: %m.",
				  tree_path(&restoring->tree, &restoring->arena, change->name));
}

/* A file whose owner cannot be restored must not run as whoever is restoring it. */
static int
write_file(const struct restoring *restoring, int directory, const struct file_state *file)
{
	AUTO_CLOSE int fd =
		fd_open(directory, restoring->partial, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
	mode_t mode = file->mode & ALLPERMS;

	TRY(fd);
	TRY(pack_copy_to(restoring->pack, file_extent(file), fd));
	if (fchown(fd, file->uid, file->gid) < 0)
		mode &= ~SET_ID_BITS;
	return fchmod(fd, mode) < 0 ? -errno : 0;
}

static int
write_special(const struct restoring *restoring, int directory, const struct file_state *file)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *name = restoring->partial;
	char *target;

	if (S_ISLNK(file->mode)) {
		TRY(pack_read(restoring->pack, file_extent(file), &arena, &target));
		if (symlinkat(target, directory, name) < 0)
			return -errno;
	} else if (mknodat(directory, name, file->mode & S_IFMT, 0) < 0 ||
		   fchmodat(directory, name, file->mode & ACCESSPERMS, AT_SYMLINK_NOFOLLOW) < 0) {
		return -errno;
	}
	(void)!fchownat(directory, name, file->uid, file->gid, AT_SYMLINK_NOFOLLOW);
	return 0;
}

static int
place_file(const struct restoring *restoring, const char *name, const struct file_state *file)
{
	const struct timespec times[] = { { 0, UTIME_OMIT }, { file->mtime, file->mtime_ns } };
	int directory = tree_fd(&restoring->tree);
	int status = S_ISREG(file->mode) ? write_file(restoring, directory, file)
					 : write_special(restoring, directory, file);

	if (status == 0 &&
	    (utimensat(directory, restoring->partial, times, AT_SYMLINK_NOFOLLOW) < 0 ||
	     renameat(directory, restoring->partial, directory, name) < 0))
		status = -errno;
	if (status < 0)
		unlinkat(directory, restoring->partial, 0);
	return status;
}

static int
remove_name(const struct restoring *restoring, const char *name, int flags)
{
	return unlinkat(tree_fd(&restoring->tree), name, flags) < 0 && errno != ENOENT ? -errno : 0;
}

/* The ctime is no guide, since restoring one name of a file changes it for the others. */
static bool
is_as_seen(const struct restoring *restoring, const struct change *change)
{
	const struct file_state *seen = change->before;
	struct stat status;

	if (restoring->manner == RESTORE_AT_ANY_COST)
		return true;
	if (fstatat(tree_fd(&restoring->tree), change->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT;
	return seen && status.st_mode == seen->mode && status.st_mtim.tv_sec == seen->mtime &&
	       status.st_mtim.tv_nsec == seen->mtime_ns &&
	       (!file_has_bytes(seen) || (uint64_t)status.st_size == seen->size);
}

/* For a path at which there is no directory. */
static int
replace(const struct restoring *restoring, const struct change *change)
{
	int status;

	if (!is_as_seen(restoring, change))
		return -EEXIST;
	if (!change->after)
		return remove_name(restoring, change->name, 0);
	if (file_is_directory(change->after)) {
		TRY(remove_name(restoring, change->name, 0));
		return mkdirat(tree_fd(&restoring->tree), change->name, 0700) < 0 ? -errno : 0;
	}
	status = place_file(restoring, change->name, change->after);
	if (status < 0 && restoring->manner == RESTORE_AT_ANY_COST)
		remove_name(restoring, change->name, 0);
	return status;
}

/* Returns 0 if what the list has below it is to be restored next. */
static int
begin(struct restoring *restoring, struct change *change)
{
	if (!file_is_directory(change->before) && !file_same(change->before, change->after))
		TRY(replace(restoring, change));
	if (!file_is_directory(change->before) && !file_is_directory(change->after))
		return 1;
	TRY(tree_enter(&restoring->tree, change->name));
	if (restoring->tree.depth == restoring->entered.count)
		(void)ARENA_APPEND(&restoring->arena, restoring->entered);
	restoring->entered.items[restoring->tree.depth] = change;
	return 0;
}

/* A directory of somebody else's keeps what we may not set. */
static int
set_directory(struct tree *tree, const struct file_state *file)
{
	const struct timespec times[] = { { 0, UTIME_OMIT }, { file->mtime, file->mtime_ns } };
	const struct stat *status = tree_status(tree);

	if (status->st_uid != file->uid || status->st_gid != file->gid)
		(void)!fchown(tree_fd(tree), file->uid, file->gid);
	if (status->st_mode != file->mode)
		tree_leave_with_mode(tree, file->mode);
	if (!file_is_skipped(file) && futimens(tree_fd(tree), times) < 0 && errno != EPERM &&
	    errno != EROFS)
		return -errno;
	return 0;
}

/*
 * The store is about to record that the work is done, which must still be true after a power cut.
 * One call for each file system costs far less than one for each file of a large tree.
 */
static void
flush(struct restoring *restoring)
{
	if (syncfs(tree_fd(&restoring->tree)) < 0 && restoring->status == 0)
		restoring->status =
			error_set(-errno, "cannot write the restored files to disk: %m.");
}

static int
leave(struct restoring *restoring)
{
	struct change *change = restoring->entered.items[restoring->tree.depth];
	int status = 0;

	if (file_is_directory(change->after))
		status = set_directory(&restoring->tree, change->after);
	if (tree_is_on_another_device(&restoring->tree))
		flush(restoring);
	TRY(tree_leave(&restoring->tree));
	if (!file_is_directory(change->after))
		status = remove_name(restoring, change->name, AT_REMOVEDIR);
	if (status == 0 && change->after && !file_is_directory(change->after))
		status = place_file(restoring, change->name, change->after);
	if (status < 0)
		give_up(restoring, change, status);
	return 0;
}

static int
restore_all(struct restoring *restoring, int top, int notes)
{
	struct changes *list = restoring->list;

	TRY(tree_open_with_notes(&restoring->tree, top, S_IRWXU, notes));
	*ARENA_APPEND(&restoring->arena, restoring->entered) = list->items;
	for (size_t at = 1, next; at < list->count; at = next) {
		int status;

		while (restoring->tree.depth >= list->items[at].depth)
			TRY(leave(restoring));
		status = begin(restoring, &list->items[at]);
		next = status == 0 ? at + 1 : changes_past(list, at);
		if (status < 0)
			give_up(restoring, &list->items[at], status);
		for (size_t below = at + 1; below < next; below++)
			leave_alone(&list->items[below]);
	}
	while (restoring->tree.depth > 0)
		TRY(leave(restoring));
	if (file_is_directory(list->items->after))
		TRY(set_directory(&restoring->tree, list->items->after));
	flush(restoring);
	return 0;
}

int
restore(int top, int notes, const struct pack *pack, struct changes *list,
	enum restore_manner manner)
{
	struct restoring restoring = { pack, list, manner, .partial = PARTIAL_PREFIX };
	int status;

	result_make_id(restoring.partial + strlen(PARTIAL_PREFIX));
	status = list->count > 0 ? restore_all(&restoring, top, notes) : 0;
	tree_close(&restoring.tree);
	arena_free(&restoring.arena);
	if (status < 0)
		return error_set(status, "cannot restore the work directory: %m.");
	return restoring.status;
}
