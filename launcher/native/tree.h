/*
 * The sandbox's file tree while it is being built, handled through descriptors alone.
 * Paths are looked up as if the tree were the root already. No messages are recorded here.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

struct tree {
	int root;
	struct arena arena;
	struct {
		dev_t *items;
		size_t count;
	} own; /* the file systems that we made: the only ones in which we create anything */
};

struct tree_option {
	const char *key, *value;
};

/* A new, detached mount with MOUNT_ATTR_* `attributes`. `options` ends with a NULL key. */
int tree_make_mount(const char *type, const struct tree_option *options, uint64_t attributes);

/* A detached copy of `source` and the mounts below it, all with `attributes` added. */
int tree_copy_mount(int source, uint64_t attributes);

int tree_attach(int mount, int target);

/* Notes that `mount` is a file system of ours. */
int tree_own(struct tree *tree, int mount);

/* An O_PATH descriptor. `flags` may add O_NOFOLLOW, `resolve` RESOLVE_NO_SYMLINKS. */
int tree_open(const struct tree *tree, const char *path, int flags, uint64_t resolve);

/* Opens the directory that is to hold `path`, making it if need be. -EXDEV if it is the host's. */
int tree_open_parent(struct tree *tree, const char *path, const char **name);

/* Opens `path`, first making it with `mode` (S_IFDIR or S_IFREG included) if it is not there. */
int tree_ensure(struct tree *tree, const char *path, mode_t mode, uint64_t resolve);
