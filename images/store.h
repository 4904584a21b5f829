/*
 * The user's images, in $XDG_DATA_HOME/osabox/images:
 *
 *     names/NAME -> ../trees/ID    with "%" for each "/" of the name
 *     trees/ID/image.json          the format's version, the variables and the size
 *     trees/ID/root/               the files, which never change once a name leads here
 *
 * Whoever fills or uses a tree holds a shared flock() on it. A tree with neither a name nor a
 * lock is garbage, so removing, replacing and giving up all come down to changing one link.
 */
#pragma once

#include "base/arena.h"

#define IMAGE_VERSION 1
#define IMAGE_OWN_ETC "/run/osabox/etc" /* where an image's /etc/passwd and the like point */

struct image {
	const char *name;
	const char *tree;           /* absolute and free of symlinks */
	struct strings environment; /* NAME=VALUE */
	uint64_t bytes;
	int lock; /* the open tree */
};

/* The store's directory, whether it exists or not. NULL if there is no home to put it in. */
const char *image_store(struct arena *arena);

int image_open(struct arena *arena, const char *name, struct image *image);

/* Starts an empty tree, which no run finds until image_publish() gives it the name. */
int image_create(struct arena *arena, const char *name, struct image *image);
int image_publish(const struct image *image);

/* Ends either. If the name does not lead to this tree, its last user deletes it. */
void image_release(const char *name, int lock);

int image_list(struct arena *arena, struct strings *names); /* sorted */
int image_remove(const char *name);

/* Deletes the garbage, as far as it can. */
void image_collect(void);

/* Deletes `name` and all below it, and follows no symlink. No message. */
int image_delete_files(int parent, const char *name);

/* The names in a directory, without "." and "..". No message. */
int image_read_directory(struct arena *arena, int parent, const char *path, struct strings *names);
