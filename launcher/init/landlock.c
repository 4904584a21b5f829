/*
 * The second wall. The mounts decide what the command sees; Landlock says the same again by
 * inode, so that a file reached some other way, such as /proc/self/fd, gives nothing more.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/landlock.h"
#include "launcher/init/stages.h"
#include "launcher/mounts/mount.h"

#define ACCESS_READ                                                                                \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define ACCESS_UP_TO_REFER (2 * ACCESS_REFER - 1)
#define ACCESS_WRITE_TREE                                                                          \
	((ACCESS_UP_TO_REFER | ACCESS_TRUNCATE) &                                                  \
	 ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))

static struct {
	int fd;
	uint64_t handled;
	size_t steps; /* of the plan that have their rules */
	int queues;   /* the root of the POSIX message queues, which is mounted nowhere */
} ruleset = { .fd = -1, .queues = -1 };

/* The first ABI forbids every rename between directories, which ordinary programs need. */
int
landlock_version(void)
{
	int abi = landlock_abi();

	return abi >= 2 ? abi : 0;
}

static int
allow(int fd, uint64_t access)
{
	return access & ruleset.handled ? landlock_allow(ruleset.fd, fd, access & ruleset.handled)
					: 0;
}

/* Until the host's root has gone, a link could lead there. Podman's profile may lack openat2(). */
static int
open_inside(int root, const char *path)
{
	int fd;

	if (root != AT_FDCWD)
		return fd_open(root, path, O_PATH, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
	fd = open(path, O_PATH | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* A host's socket can be connected to only if it was bound by name, not with its directory. */
static int
allow_mount(int root, const struct plan_mount *mount)
{
	AUTO_CLOSE int fd = open_inside(root, mount->target);
	struct stat status;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd; /* a later mount covers it */
	if (fstat(fd, &status) < 0)
		return -errno;
	if (S_ISSOCK(status.st_mode))
		return allow(fd, ACCESS_RESOLVE_UNIX);
	if (!(mount->flags & (PLAN_WRITABLE | PLAN_DEVICE)))
		return 0;
	return allow(fd, S_ISDIR(status.st_mode) ? ACCESS_WRITE_TREE : ACCESS_WRITE_FILE);
}

/* /dev/stdout opens the stream's file anew. That may be done only as it is open already. */
static int
allow_stream(int fd)
{
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
	int status = allow(fd, (mode != O_WRONLY ? LANDLOCK_ACCESS_FS_READ_FILE : 0) |
				       (mode != O_RDONLY ? ACCESS_WRITE_FILE : 0));

	/* Landlock neither restricts pipes and sockets nor takes rules about them. */
	return status == -EBADFD ? 0 : status;
}

static int
add_rules(int abi, const struct sandbox_plan *plan, int root)
{
	if (ruleset.fd < 0) {
		AUTO_CLOSE int top = open_inside(root, "/");

		TRY(top);
		ruleset.handled = landlock_file_rights(abi) | (abi >= 9 ? ACCESS_RESOLVE_UNIX : 0);
		TRY(ruleset.fd = landlock_open(abi, ruleset.handled));
		TRY(allow(top, ACCESS_READ));
	}
	for (; ruleset.steps < plan->mounts.count; ruleset.steps++) {
		const struct plan_mount *mount = &plan->mounts.items[ruleset.steps];

		if (mount->kind == PLAN_SOCKET ||
		    (mount->flags & (PLAN_WRITABLE | PLAN_DEVICE | PLAN_RESOLVED)))
			TRY(allow_mount(root, mount));
	}
	return 0;
}

/* It takes a capability. Without it, or where the kernel has no queues, mq_open() fails. */
int
landlock_find_queues(struct setup *setup)
{
	if (setup->plan->rung < 2)
		ruleset.queues = mount_make("mqueue", NULL, 0);
	return 0;
}

int
landlock_prepare(const struct sandbox_plan *plan, int root)
{
	int abi = landlock_version(), status = abi ? add_rules(abi, plan, root) : 0;

	return status < 0 ? error_set(status, "cannot make the Landlock rules: %m.") : 0;
}

int
landlock_restrict(struct setup *setup)
{
	AUTO_CLOSE int queues = fd_take(&ruleset.queues);
	int status = 0;

	TRY(landlock_prepare(setup->plan, AT_FDCWD));
	if (ruleset.fd < 0)
		return 0;
	if (queues >= 0)
		status = allow(queues, ACCESS_WRITE_TREE);
	for (int fd = 0; fd <= 2; fd++)
		status = status ?: allow_stream(fd);
	status = status ?: landlock_enforce(ruleset.fd);
	fd_close(&ruleset.fd);
	return status < 0 ? error_set(status, "cannot apply the Landlock rules: %m.") : 0;
}
