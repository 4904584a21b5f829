/* Delegates cgroups where no systemd does: v1's group "osabox", or v2's "osabox-UID". */
#include <glob.h>
#include <libcgroup.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define SHELL_LEAF "/shell"
#define OTHERS_LEAF "/osabox-others"

#define AUTO_GROUP __attribute__((cleanup(cgroup_free)))

/* Returns the host's version. */
static int
begin(void)
{
	int version = cgroup_find_mounts(), code;

	if (version == 2 && access(CGROUP_SYSTEMD_MARK, F_OK) == 0)
		return error_set(-ENOTSUP, "systemd manages this host's cgroups. To have it "
					   "delegate some, run: sudo loginctl enable-linger USER");
	for (int i = 0; version == 1 && i < CGROUP_CONTROLLER_COUNT; i++)
		if (!*cgroup_mounts[i])
			return error_set(-ENOENT,
					 "the %s controller is not mounted. On an empty directory, "
					 "run: sudo mount -t cgroup -o %s cgroup DIRECTORY",
					 cgroup_controller_names[i], cgroup_controller_names[i]);
	code = cgroup_init();
	return code ? error_set(-EIO, "cannot read the cgroup mounts: %s.", cgroup_strerror(code))
		    : version;
}

static struct cgroup *
describe(const char *name)
{
	struct cgroup *group = must(cgroup_new_cgroup(name));

	for (int i = 0; i < CGROUP_UNIFIED; i++)
		if (i != CGROUP_CPUACCT || *cgroup_mounts[i])
			must(cgroup_add_controller(group, cgroup_controller_names[i]));
	return group;
}

/* Makes the group in every hierarchy, gives it to the user, and moves `member` there unless 0. */
static int
delegate(const char *name, uid_t uid, pid_t member)
{
	AUTO_GROUP struct cgroup *group = describe(name);
	int code = cgroup_set_uid_gid(group, uid, 0, uid, 0);

	if (code == 0)
		code = cgroup_create_cgroup(group, false);
	if (code == 0 && member)
		code = cgroup_attach_task_pid(group, member);
	if (code != 0)
		return error_set(-EIO,
				 "cannot set up the cgroup %s: %s. It takes writable cgroup mounts "
				 "with the memory, pids and cpu controllers.",
				 name, cgroup_strerror(code));
	return member;
}

/*
 * Moves the members of a v2 cgroup to the top. A container's top is not the true root, so it can
 * have no members while it hands controllers down: there they go to a leaf.
 */
static int
vacate(struct arena *arena, const char *path)
{
	const char *top = cgroup_mounts[CGROUP_UNIFIED], *to = top;
	FILE *members;
	int code = 0;

	if (access(arena_printf(arena, "%s/cgroup.type", top), F_OK) == 0) {
		to = arena_printf(arena, "%s" OTHERS_LEAF, top);
		mkdir(to, 0755);
	}
	members = same(path, to) ? NULL : fopen(arena_printf(arena, "%s/cgroup.procs", path), "re");
	to = arena_printf(arena, "%s/cgroup.procs", to);
	for (char pid[16];
	     members && (code == 0 || code == -ESRCH) && fgets(pid, sizeof(pid), members);)
		code = fd_write_file(AT_FDCWD, to, "%s", pid);
	if (members)
		fclose(members);
	if (code < 0 && code != -ESRCH)
		return error_set(code, "cannot move processes to %s: %m. Mount it writable.", to);
	return 0;
}

/* The nearest ancestor that runs as the user, which is the shell that called sudo. Or 0. */
static pid_t
find_shell(struct arena *arena, uid_t uid)
{
	char text[1024], *parent;
	struct stat status;

	for (pid_t pid = getppid(); pid > 0;
	     pid = (pid_t)strtol(parent + strlen("\nPPid:"), NULL, 10)) {
		const char *path = arena_printf(arena, "/proc/%d/status", pid);

		if (stat(path, &status) == 0 && status.st_uid == uid)
			return pid;
		parent = fd_read_file(AT_FDCWD, path, text, sizeof(text)) < 0
				 ? NULL
				 : strstr(text, "\nPPid:");
		if (!parent)
			break;
	}
	return 0;
}

pid_t
cgroup_set_up(uid_t uid)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *name = arena_printf(&arena, CGROUP_GROUP "-%u", uid);
	int version = begin();
	pid_t shell;

	TRY(version);
	if (version == 1)
		return delegate(CGROUP_GROUP, uid, 0);
	shell = find_shell(&arena, uid);
	/* Under v2, only a process that is already in a user's group can start runs there. */
	if (uid != 0 && !shell)
		return error_set(-ESRCH,
				 "under cgroup v2 a shell must be moved, and this was called from "
				 "none of uid %u's. "
				 "Call it from one, through sudo or su.",
				 uid);
	TRY(vacate(&arena, cgroup_mounts[CGROUP_UNIFIED]));
	if (uid == 0)
		return 0;
	TRY(delegate(name, uid, 0));
	return delegate(arena_printf(&arena, "%s" SHELL_LEAF, name), uid, shell);
}

/* Not libcgroup's recursive removal, which would move live runs out of their limits. */
static int
remove_group(struct arena *arena, const char *path, const struct cgroup_version *version)
{
	AUTO_CLOSE int directory = fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);
	AUTO_GROUP struct cgroup *group = describe(basename(path));
	const char *leaf = arena_printf(arena, "%s" SHELL_LEAF, path);

	cgroup_sweep(directory, version->remove);
	if (version == &cgroup_v2) {
		TRY(vacate(arena, leaf));
		rmdir(leaf);
	}
	/* libcgroup 3 reports success for a group that is in use, so look at what is left. */
	cgroup_delete_cgroup_ext(group, CGFLAG_DELETE_EMPTY_ONLY);
	if (access(path, F_OK) == 0)
		return error_set(-EBUSY,
				 "%s is in use. End what runs there, remove any cgroup that you "
				 "made in it, and try again.",
				 path);
	return 0;
}

int
cgroup_take_down(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	__attribute__((cleanup(globfree))) glob_t groups = { 0 };
	int version = begin();

	TRY(version);
	if (version == 1)
		return remove_group(
			&arena,
			arena_printf(&arena, "%s/" CGROUP_GROUP, cgroup_mounts[CGROUP_MEMORY]),
			&cgroup_v1);
	glob(arena_printf(&arena, "%s/" CGROUP_GROUP "-[0-9]*", cgroup_mounts[CGROUP_UNIFIED]), 0,
	     NULL, &groups);
	for (size_t i = 0; i < groups.gl_pathc; i++)
		TRY(remove_group(&arena, groups.gl_pathv[i], &cgroup_v2));
	return 0;
}
