/*
 * The sandbox's file tree while it is being built, handled through descriptors alone.
 * Paths are looked up as if the tree were the root already. No messages are recorded here.
 */
#pragma once

#include <sys/types.h>

#include "plan/plan.h"

/* The part of a step that failed. */
enum mounts_fault {
	MOUNTS_STEP,
	MOUNTS_SOURCE,
	MOUNTS_PARENT,
	MOUNTS_ENTRY,
	MOUNTS_TYPE, /* of the target: -ELOOP, -EISDIR or -ENOTDIR */
	MOUNTS_DATA,
};

struct mounts {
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
	mode_t parent_mode; /* for those that are made */
	enum mounts_fault fault;
	const char *hidden; /* a file in /proc that has been hidden, to bind on the next */

	/* The rest is for a custom plan, which may create anywhere, and mount on the root. */
	const struct plan *custom;
	int backstage;                       /* a tmpfs that the command never sees */
	unsigned names;                      /* used in it */
	const char *lower, *upper, *options; /* of the overlay to come */
	struct descriptors layers;
	bool heeds_modes; /* we cannot override them, so directories get theirs last */
	struct {
		struct mounts_closure {
			int fd;
			mode_t mode;
		} * items;
		size_t count;
	} closures;
};

#define MOUNTS_EMPTY                                                                               \
	((struct mounts){                                                                          \
		.root = -1, .socket = -1, .parent = -1, .parent_mode = 0755, .backstage = -1 })

struct mounts_option {
	const char *key, *value;
};

/* Returns `status`, having noted the fault if it is negative. */
int mounts_fail(struct mounts *tree, enum mounts_fault fault, int status);

uint64_t mounts_attributes(const struct plan_mount *step);

/* A new, detached mount with MOUNT_ATTR_* `attributes`. `options` ends with a NULL key. */
int mounts_make(const char *type, const struct mounts_option *options, uint64_t attributes);
int mounts_make_proc(uint64_t attributes);

/* A detached copy of `source` and the mounts below it, all with `attributes` added. */
int mounts_copy(int source, uint64_t attributes);

/* Attaches `mount` on `target`; or on `path`, first made as mounts_ensure() would. */
int mounts_attach(struct mounts *tree, int mount, int target);
int mounts_attach_at(struct mounts *tree, int mount, const char *path, mode_t mode,
		     uint64_t resolve);

/*
 * A bind by paths, which takes half the time. For a source that nobody else can swap. -EEXIST if
 * the target is not a new entry in a directory of ours.
 */
int mounts_bind_quickly(struct mounts *tree, const struct plan_mount *step, mode_t type);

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

/* The same, but a symlink there is not followed, and what is there must be of that type. */
int mounts_ensure_exactly(struct mounts *tree, const char *path, mode_t mode);
int mounts_check_type(struct mounts *tree, int fd, mode_t mode); /* 0: any but a symlink */

/* A new unix socket at `path`, listening. */
int mounts_listen(struct mounts *tree, const char *path, int type);

void mounts_free(struct mounts *tree);
