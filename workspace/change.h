/*
 * What a file is, and lists of changes to a tree. A list is in the order of a walk: a directory,
 * then its entries by name. Every directory above an entry is in the list too, and the first is the
 * top, with the name "". An index is such a list in which nothing has a `before`.
 */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"

enum file_role {
	ROLE_NONE,
	ROLE_HELD,             /* it may run later, so any change to it is held */
	ROLE_SETTINGS,         /* git's, of which only some may change */
	ROLE_POINTER,          /* it leads git to another directory, and that one is checked too */
	ROLE_OUTWARD_SETTINGS, /* git's, with a work tree that is not checked or is a git directory
				*/
};

enum file_flag {
	FILE_SKIPPED = 1 << 0,   /* snapshots do not keep it */
	FILE_RACY = 1 << 1,      /* so new that a write might not change its stamp */
	FILE_UNTRUSTED = 1 << 2, /* first seen while another command could write it */
};

#define CONTENT_NONE 0
#define CONTENT_EMPTY 1

/* Stored as it stands. A NULL pointer to one means that there is no such file. */
struct file_state {
	uint64_t size;    /* of a skipped directory: a hash of the status of the files in it */
	uint64_t content; /* the offset in the pack of a file's bytes, or of a symlink's target */
	uint64_t stamp;   /* a hash of the inode's number and ctime */
	int64_t mtime;
	uint32_t mtime_ns, mode, uid, gid;
	uint32_t role, flags;
};

static inline bool
file_is_directory(const struct file_state *file)
{
	return file && S_ISDIR(file->mode);
}

static inline bool
file_has_bytes(const struct file_state *file)
{
	return file && (S_ISREG(file->mode) || S_ISLNK(file->mode));
}

static inline bool
file_is_skipped(const struct file_state *file)
{
	return file && (file->flags & FILE_SKIPPED);
}

/* Whether it has bytes that the pack lacks. */
static inline bool
file_is_unsaved(const struct file_state *file)
{
	return file_has_bytes(file) && file->content == CONTENT_NONE;
}

/* Each asks for more than the one before: type and bytes; mode and owner; modification time. */
bool file_same_bytes(const struct file_state *a, const struct file_state *b);
bool file_alike(const struct file_state *a, const struct file_state *b);
bool file_same(const struct file_state *a, const struct file_state *b);

struct file_state *file_copy(struct arena *arena, const struct file_state *file);

enum change_flag {
	CHANGE_EDITED = 1 << 0,   /* between the changes of which it is made, another was made */
	CHANGE_SKIPPED = 1 << 1,  /* it cannot be restored */
	CHANGE_CONFLICT = 1 << 2, /* it has changed since, and is left alone */
	CHANGE_PRIVATE = 1 << 3,  /* this bit and the higher ones are for one function's use */
};

struct change {
	const char *name;
	struct file_state *before, *after;
	uint32_t depth, flags;
};

/* A list owns its array, and not the names and states. Start from zeroes. */
struct changes {
	struct change *items;
	size_t count, room;
};

void changes_add(struct changes *list, struct change change);
void changes_free(struct changes *list);
void changes_replace(struct changes *list, struct changes other);

#define AUTO_CHANGES __attribute__((cleanup(changes_free)))

/* The position after the last entry below the one at `at`. */
size_t changes_past(const struct changes *list, size_t at);

/* Keeps the entries that are wanted, and the directories above them. */
void changes_prune(struct changes *list, bool (*is_wanted)(const struct change *change));
bool change_is_real(const struct change *change); /* it differs, or has a flag */

void changes_invert(struct changes *list);

/* Walks two lists as one. Start from { a, b }. One of each pair may be NULL. */
struct change_pairs {
	const struct changes *lists[2];
	size_t next[2];
};

/* Returns `b` unless that is NULL, and else `a`: so NULL after the last pair. */
struct change *changes_next_pair(struct change_pairs *pairs, struct change **a, struct change **b);

/* Makes `list` the net effect of itself and then `later`. */
void changes_compose(struct changes *list, const struct changes *later);

/* Adds the entries of `later`, which replace those of the same path. */
void changes_overlay(struct changes *list, const struct changes *later);

/* The index as it is after the changes. */
struct changes changes_apply(const struct changes *index, const struct changes *changes);

/* The paths of a list's entries, which must be given in order. Start from zeroes. */
struct change_path {
	char *text;
	size_t length, room, depth;
};

const char *change_path(struct change_path *path, const struct change *change); /* top: "" */
void change_path_free(struct change_path *path);

#define AUTO_CHANGE_PATH __attribute__((cleanup(change_path_free)))
