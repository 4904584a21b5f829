/*
 * Two rules of the kernel's decide where runs can go. A cgroup that hands controllers down has
 * no members, unless it is the true root. And starting a process in another cgroup takes write
 * access to cgroup.procs of the common ancestor. So the home is the caller's own cgroup or lies
 * above it.
 */
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/program.h"
#include "base/socket.h"
#include "cgroup/internal.h"
#include "cgroup/scope.h"

#define MOUNT cgroup_mounts[CGROUP_UNIFIED]
#define SCOPE_PREFIX "osabox-"
#define FIRST_CGROUP_NAMESPACE 0xEFFFFFFBU /* its inode, which is fixed */

struct search {
	int top;
	unsigned controllers;
	bool explained; /* a cgroup was ours but would not do, and the message says why */
	struct cgroup_home home;
};

static bool
has_suffix(const char *text, const char *suffix)
{
	const char *dot = strrchr(text, '.');

	return dot && same(dot, suffix);
}

static bool
is_unit(const char *path)
{
	return has_suffix(path, ".slice") || has_suffix(path, ".scope") ||
	       has_suffix(path, ".service");
}

static bool
is_true_root(int directory)
{
	return faccessat(directory, "cgroup.type", F_OK, 0) < 0;
}

static bool
is_owned(int directory)
{
	struct stat status;

	return fstat(directory, &status) == 0 && status.st_uid == geteuid() &&
	       faccessat(directory, "cgroup.procs", W_OK, AT_EACCESS) == 0;
}

/*
 * systemd's cgroups are its own, whoever owns the files, until it delegates them. Not every
 * version marks those, but only in a delegated unit is there a `child` that is no unit.
 */
static bool
is_delegated_unit(int directory, const char *name, const char *child)
{
	if (has_suffix(name, ".slice") || starts_with(name, "user@"))
		return false;
	return (child && !is_unit(child)) || starts_with(name, SCOPE_PREFIX) ||
	       fgetxattr(directory, "user.delegate", NULL, 0) > 0 ||
	       fgetxattr(directory, "trusted.delegate", NULL, 0) > 0;
}

static unsigned
missing(const struct search *search, int directory, const char *file)
{
	return search->controllers & ~cgroup_read_controllers(directory, file);
}

static const char *
first_name(unsigned controllers)
{
	return cgroup_controller_names[__builtin_ctz(controllers)];
}

static bool
is_ours(const struct search *search, int directory, const char *path, const char *child)
{
	if (!is_owned(directory))
		return false;
	if (!*path)
		return true;
	if (is_unit(path))
		return is_delegated_unit(directory, basename(path), child);
	/* Root owns everything, so it takes only a cgroup that is ready as it stands. */
	return geteuid() != 0 || !missing(search, directory, "cgroup.subtree_control");
}

/* Whether a cgroup of ours can hand the controllers down, and if the caller is in the way. */
static int
check_usable(const struct search *search, int directory, const char *path, bool *occupied)
{
	char members[32], caller[32];
	unsigned lacking;

	if (!missing(search, directory, "cgroup.subtree_control"))
		return 0;
	lacking = missing(search, directory, "cgroup.controllers");
	if (lacking)
		return error_set(-ENOTSUP,
				 "The %s controller is not delegated to %s%s. "
				 "Enable it in the parent's cgroup.subtree_control.",
				 first_name(lacking), MOUNT, path);
	if (is_true_root(directory) ||
	    fd_read_file(directory, "cgroup.procs", members, sizeof(members)) <= 0)
		return 0;
	snprintf(caller, sizeof(caller), "%d\n", getpid());
	if (!same(members, caller))
		return error_set(-ENOTSUP, "Other processes are in %s%s. %s", MOUNT, path,
				 *path ? "Move them to a cgroup below it." : CGROUP_RUN_SETUP);
	*occupied = true;
	return 0;
}

/* `path` is "" for the top. `child` is the next cgroup towards the caller's, if there is one. */
static bool
try_cgroup(struct search *search, const char *path, const char *child)
{
	AUTO_CLOSE int directory = fd_open(search->top, *path ? path + 1 : ".",
					   O_RDONLY | O_DIRECTORY, 0, RESOLVE_BENEATH);

	if (directory < 0 || !is_ours(search, directory, path, child))
		return false;
	if (check_usable(search, directory, path, &search->home.occupied) < 0) {
		search->explained = true;
		return false;
	}
	search->home.directory = fd_take(&directory);
	return true;
}

/* From the nearest to the one below the top. */
static bool
try_ancestors(struct search *search, const char *own)
{
	AUTO_FREE char *path = must(strdup(own));

	for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
		*slash = '\0';
		if (try_cgroup(search, path, slash + 1))
			return true;
	}
	return false;
}

/*
 * The socket of the user's systemd, or else that of the user's bus, or NULL. They are not sought
 * by $XDG_RUNTIME_DIR, which su and cron leave wrong or unset.
 */
static const char *
find_systemd(void)
{
	static const char *const names[] = { "systemd/private", CGROUP_SCOPE_BUS };
	static char path[64];

	FOR_EACH(name, names) {
		snprintf(path, sizeof(path), "/run/user/%u/%s", geteuid(), *name);
		if (access(path, W_OK) == 0)
			return path;
	}
	return NULL;
}

static int
try_systemd(const struct search *search)
{
	AUTO_CLOSE int manager = -1;
	unsigned lacking;
	char path[64];

	snprintf(path, sizeof(path), "user.slice/user-%u.slice/user@%u.service", geteuid(),
		 geteuid());
	manager = fd_open(search->top, path, O_PATH | O_DIRECTORY, 0, RESOLVE_BENEATH);
	if (manager < 0 || !is_owned(manager) || !find_systemd()) {
		if (search->explained)
			return -ENOTSUP;
		if (geteuid() == 0)
			return error_set(-ENOTSUP, "%s is not writable. Mount it so.", MOUNT);
		return error_set(-ENOTSUP, "No cgroup is delegated to you. %s",
				 access(CGROUP_SYSTEMD_MARK, F_OK) < 0
					 ? CGROUP_RUN_SETUP
					 : "Start your systemd: loginctl enable-linger.");
	}
	lacking = missing(search, manager, "cgroup.controllers");
	if (lacking)
		return error_set(-ENOTSUP,
				 "The %s controller is not delegated to your systemd. "
				 "Set Delegate=cpu memory pids in user@.service.",
				 first_name(lacking));
	return 0;
}

/* The caller's cgroup as a path from `top`, "" for the top itself. It points into `text`. */
static const char *
read_own_path(int top, char *text, size_t size)
{
	struct stat namespace;
	char *line;

	/* In a cgroup namespace under the host's mount, paths start elsewhere than the mount. */
	if (stat("/proc/self/ns/cgroup", &namespace) == 0 &&
	    namespace.st_ino != FIRST_CGROUP_NAMESPACE && is_true_root(top))
		return NULL;
	text[0] = '\n';
	if (fd_read_file(AT_FDCWD, "/proc/self/cgroup", text + 1, size - 1) < 0)
		return NULL;
	line = strstr(text, "\n0::/");
	if (!line)
		return NULL;
	line += strlen("\n0::");
	line[strcspn(line, "\n")] = '\0';
	return same(line, "/") ? "" : line;
}

int
cgroup_find_home(unsigned controllers, struct cgroup_home *home)
{
	AUTO_CLOSE int top = fd_open(AT_FDCWD, MOUNT, O_PATH | O_DIRECTORY, 0, 0);
	struct search search = { .top = top, .controllers = controllers, .home.directory = -1 };
	char text[2 * PATH_MAX];
	const char *own = top < 0 ? NULL : read_own_path(top, text, sizeof(text));

	if (!own)
		return error_set(
			-ENOTSUP,
			"This process's cgroup is not under %s. Mount cgroup2 there afresh.",
			MOUNT);
	/* An ancestor is best: the caller need not move, which takes the kernel milliseconds. */
	if (!try_ancestors(&search, own) && !try_cgroup(&search, own, NULL) &&
	    !(*own && try_cgroup(&search, "", NULL)))
		TRY(try_systemd(&search));
	*home = search.home;
	return 0;
}

/* cli/scope/main.c talks to systemd. */
int
cgroup_systemd_enter_scope(void)
{
	AUTO_BUFFER struct buffer answer = { .limit = ERROR_TEXT_MAX };
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = find_systemd(), *unit;
	AUTO_CLOSE int fd = path ? socket_connect(path) : -ENOENT;
	unsigned tag = 0;
	int status = fd < 0 ? fd : getrandom(&tag, sizeof(tag), GRND_INSECURE) < 0 ? -errno : 0;

	unit = arena_printf(&arena, SCOPE_PREFIX "%d-%08x.scope", getpid(), tag);
	if (path && status == 0)
		status = program_ask((const char *[]){ place_program(&arena, CGROUP_SCOPE_PROGRAM),
						       unit, basename(path), NULL },
				     fd, &answer);
	if (status == -ENOENT && fd >= 0)
		return error_set(
			-ENOTSUP,
			"Osabox was built without libsystemd. Build it with libsystemd-dev.");
	if (status < 0 || !same(buffer_bytes(&answer), CGROUP_SCOPE_DONE))
		return error_set(-ENOTSUP,
				 "Your systemd gave no scope (%s). See journalctl --user.",
				 status < 0 ? strerror(-status) : buffer_bytes(&answer));
	return 0;
}
