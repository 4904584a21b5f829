/*
 * The sandbox's file tree while it is being built, handled through descriptors alone.
 * Paths are looked up as if the tree were the root already. No messages are recorded here.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

struct mounts {
	int root;
	struct arena arena;
	struct {
		dev_t *items;
		size_t count;
	} own; /* the file systems that we made: the only ones in which we create anything */
};

struct mounts_option {
	const char *key, *value;
};

/* A new, detached mount with MOUNT_ATTR_* `attributes`. `options` ends with a NULL key. */
int mounts_make(const char *type, const struct mounts_option *options, uint64_t attributes);

/* A detached copy of `source` and the mounts below it, all with `attributes` added. */
int mounts_copy(int source, uint64_t attributes);

int mounts_attach(int mount, int target);

/* Notes that `mount` is a file system of ours. */
int mounts_own(struct mounts *tree, int mount);
bool mounts_is_own(const struct mounts *tree, int fd);

/* An O_PATH descriptor. `flags` may add O_NOFOLLOW, `resolve` RESOLVE_NO_SYMLINKS. */
int mounts_open(const struct mounts *tree, const char *path, int flags, uint64_t resolve);

/* Opens the directory that is to hold `path`, making it if need be. -EXDEV if it is the host's. */
int mounts_open_parent(struct mounts *tree, const char *path, const char **name);

/* Opens `path`, first making it with `mode` (S_IFDIR or S_IFREG included) if it is not there. */
int mounts_ensure(struct mounts *tree, const char *path, mode_t mode, uint64_t resolve);
