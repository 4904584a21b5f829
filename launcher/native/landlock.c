/*
 * The second wall. The mounts decide what the command sees; Landlock says the same again by
 * inode, so that a file reached some other way, such as /proc/self/fd, gives nothing more.
 */
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

/* What is newer than the oldest kernel headers that we build with, and the ABI that has it. */
#define ACCESS_REFER (UINT64_C(1) << 13)        /* 2 */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)     /* 3 */
#define ACCESS_RESOLVE_UNIX (UINT64_C(1) << 16) /* 9 */
#define SCOPE_SOCKETS_AND_SIGNALS 3             /* 6 */

struct ruleset_attributes {
	uint64_t files, network, scopes;
};

#define ACCESS_READ                                                                                \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define ACCESS_UP_TO_REFER (2 * ACCESS_REFER - 1)
#define ACCESS_WRITE_TREE                                                                          \
	((ACCESS_UP_TO_REFER | ACCESS_TRUNCATE) &                                                  \
	 ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))

struct ruleset {
	int fd;
	uint64_t handled;
};

/* The first ABI forbids every rename between directories, which ordinary programs need. */
int
landlock_version(void)
{
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	return version >= 2 ? (int)version : 0;
}

static int
allow(const struct ruleset *ruleset, int fd, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { access & ruleset->handled, fd };

	if (rule.allowed_access == 0)
		return 0;
	if (syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return -errno;
	return 0;
}

/* A host's socket can be connected to only if it was bound by name, not with its directory. */
static int
allow_mount(const struct ruleset *ruleset, const struct plan_mount *mount)
{
	AUTO_CLOSE int fd = open(mount->target, O_PATH | O_CLOEXEC);
	struct stat status;

	if (fd < 0 && errno == ENOENT)
		return 0; /* a later mount covers it */
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (S_ISSOCK(status.st_mode))
		return allow(ruleset, fd, ACCESS_RESOLVE_UNIX);
	if (!(mount->flags & (PLAN_WRITABLE | PLAN_DEVICE)))
		return 0;
	return allow(ruleset, fd, S_ISDIR(status.st_mode) ? ACCESS_WRITE_TREE : ACCESS_WRITE_FILE);
}

/* /dev/stdout opens the stream's file anew. That may be done only as it is open already. */
static int
allow_stream(const struct ruleset *ruleset, int fd)
{
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
	int status = allow(ruleset, fd,
			   (mode != O_WRONLY ? LANDLOCK_ACCESS_FS_READ_FILE : 0) |
				   (mode != O_RDONLY ? ACCESS_WRITE_FILE : 0));

	/* Landlock neither restricts pipes and sockets nor takes rules about them. */
	return status == -EBADFD ? 0 : status;
}

static int
add_rules(const struct ruleset *ruleset, const struct plan *plan)
{
	AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);

	TRY(allow(ruleset, root, ACCESS_READ));
	FOR_EACH_IN(mount, plan->mounts)
		if (mount->kind == PLAN_SOCKET ||
		    (mount->flags & (PLAN_WRITABLE | PLAN_DEVICE | PLAN_RESOLVED)))
			TRY(allow_mount(ruleset, mount));
	for (int fd = 0; fd <= 2; fd++)
		TRY(allow_stream(ruleset, fd));
	return syscall(SYS_landlock_restrict_self, ruleset->fd, 0) < 0 ? -errno : 0;
}

int
landlock_restrict(struct setup *setup)
{
	int version = landlock_version(), status;
	const struct ruleset_attributes attributes = {
		.files = ACCESS_UP_TO_REFER | (version >= 3 ? ACCESS_TRUNCATE : 0) |
			 (version >= 9 ? ACCESS_RESOLVE_UNIX : 0),
		.scopes = version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
	};
	AUTO_CLOSE int fd = -1;

	if (version == 0)
		return 0;
	fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
	status =
		fd < 0 ? -errno : add_rules(&(struct ruleset){ fd, attributes.files }, setup->plan);
	return status < 0 ? error_set(status, "cannot apply the Landlock rules: %m.") : 0;
}
