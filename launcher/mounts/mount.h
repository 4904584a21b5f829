/* The kernel's mount calls, by descriptor. Unless it says otherwise, none records a message. */
#pragma once

#include "base/macros.h"

/* Where a new root hangs until pivot_root: a directory that every host has and no plan needs. */
#define MOUNT_STAGING "/proc/fs"

#define MOUNT_COVERED_PROC                                                                         \
	" The kernel refuses one where parts of the present /proc are covered, as in a "           \
	"container. Start the container with `--security-opt systempaths=unconfined` (Docker) "    \
	"or `--security-opt unmask=ALL` (podman), or run Osabox outside it."

struct mount_option {
	const char *key, *value;
};

/* The MOUNT_ATTR_* for a step's PLAN_* flags. */
uint64_t mount_attributes(uint32_t flags);

/* A new, detached mount. `options` may be NULL, or ends with a NULL key. */
int mount_make(const char *type, const struct mount_option *options, uint64_t attributes);
int mount_make_proc(uint64_t attributes);

/* A detached copy of `source` and the mounts below it, all with `attributes` added. */
int mount_copy(int source, uint64_t attributes);

/* Attaches it at `path` below `directory` or, if that is "", on `directory` itself. */
int mount_attach(int mount, int directory, const char *path);

/* Whether the two are the same file on the same mount, or a negative errno. */
int mount_is_same_place(int a, int b);

/*
 * Makes `root` this mount namespace's. The old one then lies on top of it, where only ".." at the
 * root leads, until it is detached. Do not change directory in between. These record a message.
 */
int mount_pivot(int root);
int mount_detach_old_root(void);

/* Records why the first mount at MOUNT_STAGING failed, if `status` says that it did. */
int mount_explain_staging(int status);
