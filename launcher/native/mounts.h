/*
 * The sandbox's file tree while it is being built, handled through descriptors alone.
 * Paths are looked up as if the tree were the root already. No messages are recorded here.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

struct mounts {
	int root;
	int socket; /* of PLAN_SOCKET, or -1; it is for the caller to close */
	struct arena arena;
	struct {
		dev_t *items;
		size_t count;
	} own; /* the file systems that we made: the only ones in which we create anything */
	/* The directory of ours that was last asked for: steps come in runs, /etc/a, /etc/b. */
	const char *parent_path;
	int parent;
};

#define MOUNTS_EMPTY ((struct mounts){ .root = -1, .socket = -1, .parent = -1 })

struct mounts_option {
	const char *key, *value;
};

/* A new, detached mount with MOUNT_ATTR_* `attributes`. `options` ends with a NULL key. */
int mounts_make(const char *type, const struct mounts_option *options, uint64_t attributes);
int mounts_make_proc(uint64_t attributes);

/* A detached copy of `source` and the mounts below it, all with `attributes` added. */
int mounts_copy(int source, uint64_t attributes);

/* Attaches `mount` on `target`; or on `path`, first made as mounts_ensure() would. */
int mounts_attach(struct mounts *tree, int mount, int target);
int mounts_attach_at(struct mounts *tree, int mount, const char *path, mode_t mode,
		     uint64_t resolve);

/* Notes that `mount` is a file system of ours. */
int mounts_own(struct mounts *tree, int mount);
bool mounts_is_own(const struct mounts *tree, int fd);

/* An O_PATH descriptor. `flags` may add O_NOFOLLOW, `resolve` RESOLVE_NO_SYMLINKS. */
int mounts_open(const struct mounts *tree, const char *path, int flags, uint64_t resolve);

/*
 * The directory that is to hold `path`, made if need be; -EXDEV if it is the host's.
 * The descriptor stays the tree's, and is good until the next call.
 */
int mounts_parent(struct mounts *tree, const char *path, const char **name);

/* Opens `path`, first making it with `mode` (S_IFDIR or S_IFREG included) if it is not there. */
int mounts_ensure(struct mounts *tree, const char *path, mode_t mode, uint64_t resolve);

/* A new unix socket at `path`, listening. */
int mounts_listen(struct mounts *tree, const char *path, int type);

void mounts_free(struct mounts *tree);
