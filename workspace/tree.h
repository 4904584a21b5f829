/*
 * A place in a directory tree that a hostile command may be changing. It moves one name at a time,
 * follows no symlink, and needs few descriptors at any depth. No message is recorded here.
 */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "base/arena.h"

struct tree {
	size_t depth; /* of the current directory; the top's is 0 */

	mode_t needs; /* the rest is private */
	struct tree_level *levels;
	size_t room;
	int notes;
	struct tree_note *leftovers; /* the notes of walks that were killed */
	size_t leftover_count;
};

/*
 * Starts in `top`, which stays the caller's and may be O_PATH. A directory of ours that lacks one
 * of the permissions in `needs` is given them for as long as the place is in or below it.
 */
int tree_open(struct tree *tree, int top, mode_t needs);

/*
 * The same, but a directory's own mode is in the file `notes` for as long as it has another. If
 * this process is killed, the next such walk to enter the directory puts it back. The file must be
 * opened with O_APPEND, and may be emptied after a walk of the whole tree.
 */
int tree_open_with_notes(struct tree *tree, int top, mode_t needs, int notes);
void tree_close(struct tree *tree);

#define AUTO_TREE __attribute__((cleanup(tree_close)))

int tree_enter(struct tree *tree, const char *name);

/* -ESTALE: the directory above has been moved away. Only tree_close() can follow that. */
int tree_leave(struct tree *tree);

/* Of the current directory. The status is that from before it was entered. */
int tree_fd(const struct tree *tree);
const struct stat *tree_status(const struct tree *tree);
bool tree_is_on_another_device(const struct tree *tree); /* than the directory above */

/* Gives the current directory this mode as it is left, in place of the one that it had. */
void tree_leave_with_mode(struct tree *tree, mode_t mode);

/* The path of `name` in the current directory, from the top. */
char *tree_path(const struct tree *tree, struct arena *arena, const char *name);

/*
 * The current directory's next entry, in the order of strcmp(), or NULL after the last. The entries
 * are read at the first call. `d_type` is DT_UNKNOWN only for one that has gone.
 */
int tree_next(struct tree *tree, const struct dirent64 **entry);
bool tree_has(struct tree *tree, const char *name);

/* Opens a regular file in the current directory for reading, even one of ours with mode 000. */
int tree_open_file(const struct tree *tree, const char *name, struct stat *status);

/* Removes `name` with all that is below it. Succeeds if it is not there. */
int tree_remove(int directory, const char *name);
