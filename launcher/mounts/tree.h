/*
 * The sandbox's file tree while it is being built, handled through descriptors alone.
 * Paths are looked up as if the tree were the root already. No messages are recorded here.
 */
#pragma once

#include <sys/types.h>

#include "launcher/mounts/mount.h"
#include "plan/plan.h"

struct mount_tree {
	int root;
	size_t steps; /* of the plan that it has */
	int socket;   /* of PLAN_SOCKET, or -1; it is for the caller to close */
	struct arena arena;
	struct {
		dev_t *items;
		size_t count;
	} own; /* the file systems that we made: the only ones in which we create anything */
	/* The directory of ours that was last asked for: steps come in runs, /etc/a, /etc/b. */
	const char *parent_path;
	int parent;
	const char *hidden; /* a file in /proc that has been hidden, to bind on the next */
};

#define TREE_EMPTY ((struct mount_tree){ .root = -1, .socket = -1, .parent = -1 })

/* Attaches `mount` on `target`; or on `path`, first made as tree_ensure() would. */
int tree_attach(struct mount_tree *tree, int mount, int target);
int tree_attach_at(struct mount_tree *tree, int mount, const char *path, mode_t mode,
		   uint64_t resolve);

/*
 * A bind by paths, which takes half the time. For a source that nobody else can swap. -EEXIST if
 * the target is not a new entry in a directory of ours.
 */
int tree_bind_quickly(struct mount_tree *tree, const struct plan_mount *step, mode_t type);

/* Notes that `mount` is a file system of ours. */
int tree_own(struct mount_tree *tree, int mount);
bool tree_is_own(const struct mount_tree *tree, int fd);

/* An O_PATH descriptor. `flags` may add O_NOFOLLOW, `resolve` RESOLVE_NO_SYMLINKS. */
int tree_lookup(const struct mount_tree *tree, const char *path, int flags, uint64_t resolve);

/*
 * The directory that is to hold `path`, made if need be; -EXDEV if it is the host's.
 * The descriptor stays the tree's, and is good until the next call.
 */
int tree_parent(struct mount_tree *tree, const char *path, const char **name);

/* Opens `path`, first making it with `mode` (S_IFDIR or S_IFREG included) if it is not there. */
int tree_ensure(struct mount_tree *tree, const char *path, mode_t mode, uint64_t resolve);

/* A new unix socket at `path`, listening. */
int tree_listen(struct mount_tree *tree, const char *path);

void tree_release(struct mount_tree *tree);
