/* Scripts match on bubblewrap's messages, so a failed step is told in its words. */
#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/custom/custom.h"

static const char *const verbs[PLAN_MOUNT_KIND_COUNT] = {
	[PLAN_TMPFS] = "mount tmpfs on",          [PLAN_PROC] = "mount proc on",
	[PLAN_DEVPTS] = "mount devpts on",        [PLAN_MQUEUE] = "mount mqueue on",
	[PLAN_SYMLINK] = "make symlink at",       [PLAN_DATA] = "create tmpfile for",
	[PLAN_READ_ONLY] = "remount readonly on", [PLAN_GUARD] = "access",
};

static int
explain_taken_link(struct mounts *tree, const char *target)
{
	AUTO_CLOSE int link = mounts_open(tree, target, O_NOFOLLOW, 0);
	char text[PATH_MAX] = "";

	if (readlinkat(link, "", text, sizeof(text) - 1) < 0)
		return error_set(
			-EEXIST,
			"Can't make symlink at %s: destination exists and is not a symlink",
			target);
	return error_set(-EEXIST, "Can't make symlink at %s: existing destination is %s", target,
			 text);
}

static int
explain_step(struct mounts *tree, const struct plan_mount *step, int code)
{
	const char *target = step->target;

	if (step->kind == PLAN_SYMLINK && code == -EEXIST)
		return explain_taken_link(tree, target);
	if (step->kind == PLAN_BIND)
		return error_set(code, "Can't bind mount %s on %s: %m", step->source, target);
	if (step->kind == PLAN_CHMOD)
		return error_set(code, "Can't chmod %#o %s: %m", step->mode, target);
	if (step->kind == PLAN_OVERLAY)
		return error_set(code, "Can't make overlay mount on %s with options %s: %s", target,
				 tree->options ?: "",
				 code == -ELOOP ? "Overlay directories may not overlap"
						: strerror(-code));
	if (step->kind == PLAN_READ_ONLY && code == -EINVAL)
		return error_set(code,
				 "Can't remount readonly on %s: Unable to find \"/newroot%s\" in "
				 "mount table",
				 target, target);
	return error_set(code, "Can't %s %s: %m", verbs[step->kind] ?: "create file", target);
}

int
custom_explain(struct mounts *tree, const struct plan_mount *step, int code)
{
	const char *target = step->target;

	switch (tree->fault) {
	case MOUNTS_SOURCE:
		return code == -ESTALE
			       ? error_set(code, "Race condition binding dirfd")
			       : error_set(code, "Can't find source path %s: %m", step->source);
	case MOUNTS_PARENT:
		return error_set(code, "Can't mkdir parents for %s: %m", target);
	case MOUNTS_ENTRY:
		return error_set(code, "Can't %s %s: %m",
				 step->kind == PLAN_CHMOD ? "open" : "create file", target);
	case MOUNTS_TYPE:
		if (code == -ELOOP && step->kind != PLAN_DIRECTORY)
			return error_set(code, "Can't mount on symlink destination %s", target);
		return error_set(code, "Destination is not a %s %s",
				 code == -EISDIR ? "file" : "directory", target);
	case MOUNTS_DATA:
		return error_set(code, "Can't write data to file %s: %m", target);
	default:
		return explain_step(tree, step, code);
	}
}
