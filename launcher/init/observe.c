#include "launcher/init/observe.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/program.h"
#include "launcher/init/exec_error.h"
#include "launcher/init/stages.h"

#define LINKS_MAX 40
#define DNS_PORT 53
#define LANDLOCK_ABI_SOCKETS 9
#define CWD (-1) /* in place of the argument that holds a directory */

enum use {
	USE_LOOK,
	USE_OPEN, /* its flags follow the path */
	USE_WRITE,
	USE_MAKE,
	USE_REMOVE,
	USE_REPLACE,
	USE_EXEC,
};

/* One row for each path that a call takes. */
static const struct {
	int number;
	enum use use;
	int at, path; /* which arguments */
} uses[] = {
#ifdef SYS_open
	{ SYS_open, USE_OPEN, CWD, 0 },      { SYS_creat, USE_WRITE, CWD, 0 },
	{ SYS_stat, USE_LOOK, CWD, 0 },      { SYS_lstat, USE_LOOK, CWD, 0 },
	{ SYS_access, USE_LOOK, CWD, 0 },    { SYS_mkdir, USE_MAKE, CWD, 0 },
	{ SYS_rmdir, USE_REMOVE, CWD, 0 },   { SYS_unlink, USE_REMOVE, CWD, 0 },
	{ SYS_symlink, USE_MAKE, CWD, 1 },   { SYS_link, USE_MAKE, CWD, 1 },
	{ SYS_rename, USE_REMOVE, CWD, 0 },  { SYS_rename, USE_REPLACE, CWD, 1 },
#endif
#ifdef SYS_renameat
	{ SYS_renameat, USE_REMOVE, 0, 1 },  { SYS_renameat, USE_REPLACE, 2, 3 },
#endif
	{ SYS_renameat2, USE_REMOVE, 0, 1 }, { SYS_renameat2, USE_REPLACE, 2, 3 },
	{ SYS_openat, USE_OPEN, 0, 1 },      { SYS_newfstatat, USE_LOOK, 0, 1 },
	{ SYS_statx, USE_LOOK, 0, 1 },       { SYS_faccessat, USE_LOOK, 0, 1 },
	{ SYS_faccessat2, USE_LOOK, 0, 1 },  { SYS_chdir, USE_LOOK, CWD, 0 },
	{ SYS_mkdirat, USE_MAKE, 0, 1 },     { SYS_unlinkat, USE_REMOVE, 0, 1 },
	{ SYS_symlinkat, USE_MAKE, 1, 2 },   { SYS_linkat, USE_MAKE, 2, 3 },
	{ SYS_truncate, USE_WRITE, CWD, 0 }, { SYS_execve, USE_EXEC, CWD, 0 },
};

/* A path, and the step of the plan that it falls under, if any. */
struct place {
	const char *path;
	const struct plan_mount *mount;
};

/*
 * Like realpath(), but goes on past what is missing, as behind a link to a file that is not shown.
 * Gives no path for /proc, where "self" would be init.
 */
static struct place
locate(const struct observer *observer, struct arena *arena, const char *rest, bool follow)
{
	const char *here = "/";
	char link[PATH_MAX];

	for (unsigned links = 0; *(rest += strspn(rest, "/"));) {
		const char *name = arena_copy_bytes(arena, rest, strcspn(rest, "/"));
		const char *next = path_normalize(arena, here, name);
		ssize_t length;

		rest += strlen(name);
		if (same(next, "/proc") || links > LINKS_MAX ||
		    strlen(next) + strlen(rest) >= FINDING_SUBJECT_MAX)
			return (struct place){ 0 };
		length = follow || *rest ? readlink(next, link, sizeof(link)) : -1;
		if (length <= 0) {
			here = next;
			continue;
		}
		links++;
		here = link[0] == '/' ? "/" : here;
		rest = arena_printf(arena, "%.*s%s", (int)length, link, rest);
	}
	return (struct place){ here, plan_find_mount(observer->plan, here) };
}

static bool
is_under(struct place place, enum plan_mount_kind kind)
{
	return place.mount && place.mount->kind == kind;
}

static bool
exists(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0;
}

/* In /tmp, all but the command's own directories may stand for the host's. */
static bool
may_be_on_host(const struct observer *observer, struct arena *arena, struct place place)
{
	const char *parent = path_normalize(arena, place.path, ".."), *home = getenv("HOME");

	if (!is_under(place, PLAN_TMPFS))
		return !place.mount || is_under(place, PLAN_HIDE);
	if (home && !same(home, place.mount->target) && path_is_within(place.path, home))
		return false;
	FOR_EACH_IN(step, observer->plan->mounts)
		if (path_is_within(step->target, parent))
			return true;
	return !exists(parent);
}

/* A search that has come to the last directory of PATH, and missed there too, has failed. */
static void
note_search(const struct observer *observer, const char *path, enum finding_kind kind)
{
	const char *list = getenv("PATH") ?: "", *name = strrchr(path, '/') + 1;
	const char *last = strrchr(list, ':') ? strrchr(list, ':') + 1 : list;
	char found[PATH_MAX];

	if (*name && starts_with(path, last) && path + strlen(last) + 1 == name &&
	    !program_find(name, found))
		findings_add(observer->findings, kind, name);
}

static void
note_failure(const struct observer *observer, struct arena *arena, const char *path, int error,
	     enum finding_kind missing)
{
	struct place place = locate(observer, arena, path, true);

	if (!place.path)
		return;
	if (error == EACCES && is_under(place, PLAN_HIDE))
		findings_add(observer->findings, FINDING_CLOSED, place.path);
	if (error != ENOENT)
		return;
	note_search(observer, path, missing == FINDING_EXEC ? FINDING_PROGRAM : FINDING_SEARCH);
	/* With no proxy there is no name server to ask, so this is all that a lookup shows. */
	if (same(path, "/etc/resolv.conf") && !observer->plan->listen)
		findings_add(observer->findings, FINDING_HOST, "");
	else if (may_be_on_host(observer, arena, place))
		findings_add(observer->findings, missing, place.path);
}

static void
note_write(const struct observer *observer, struct arena *arena, const char *path, enum use use)
{
	struct place place = locate(observer, arena, path, use == USE_WRITE);
	bool denied;

	if (!place.path || (use == USE_MAKE && exists(place.path)) ||
	    (use == USE_REMOVE && !exists(place.path)))
		return;
	findings_remove(observer->findings, FINDING_MISSING, place.path);
	if (is_under(place, PLAN_TMPFS))
		denied = use == USE_WRITE && !exists(path_normalize(arena, place.path, "..")) &&
			 may_be_on_host(observer, arena, place);
	else
		denied = !place.mount || !(place.mount->flags & (PLAN_WRITABLE | PLAN_DEVICE));
	if (denied)
		findings_add(observer->findings, FINDING_WRITE, place.path);
}

static void
note_exec(const struct observer *observer, struct arena *arena, const char *path)
{
	char interpreter[PATH_MAX];
	struct stat status;
	struct place place;

	if (stat(path, &status) < 0) {
		note_failure(observer, arena, path, errno, FINDING_EXEC);
		return;
	}
	place = locate(observer, arena, path, true);
	if (!place.mount || !S_ISREG(status.st_mode))
		return;
	if ((place.mount->flags & PLAN_NO_EXEC) && (status.st_mode & S_IXUSR))
		findings_add(observer->findings, FINDING_CLOSED, place.path);
	else if (exec_error_find_interpreter(place.path, interpreter) && interpreter[0] == '/' &&
		 access(interpreter, F_OK) < 0)
		note_failure(observer, arena, interpreter, errno, FINDING_EXEC);
}

static void
note_use(const struct observer *observer, struct arena *arena, const char *path, enum use use,
	 uint64_t flags)
{
	if (use == USE_OPEN && ((flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT)))
		use = USE_WRITE;
	if (use == USE_EXEC)
		note_exec(observer, arena, path);
	else if (use != USE_LOOK && use != USE_OPEN)
		note_write(observer, arena, path, use);
	else if (access(path, use == USE_OPEN && !(flags & O_PATH) ? R_OK : F_OK) < 0)
		note_failure(observer, arena, path, errno, FINDING_MISSING);
}

/* Returns NULL if the directory has no path. */
static const char *
make_absolute(struct arena *arena, int thread, int at, const char *path)
{
	char start[FINDING_SUBJECT_MAX];
	ssize_t length;

	if (path[0] == '/')
		return path;
	length = readlinkat(thread, at == AT_FDCWD ? "cwd" : arena_printf(arena, "fd/%d", at),
			    start, sizeof(start));
	if (!path[0] || length <= 0 || length == sizeof(start) || start[0] != '/')
		return NULL;
	return arena_printf(arena, "%.*s/%s", (int)length, start, path);
}

/* /proc lists the sockets of this network namespace, by the names that they were bound to. */
static bool
is_own_socket(struct arena *arena, const char *path)
{
	const char *name = arena_printf(arena, "%s\n", strrchr(path, '/') + 1);
	FILE *list = fopen("/proc/net/unix", "re");
	bool found = false;
	char line[256];

	while (list && !found && fgets(line, sizeof(line), list))
		found = strstr(line, name);
	if (list)
		fclose(list);
	return found;
}

/* See allow_mount() in launcher/init/landlock.c. */
static void
note_socket(const struct observer *observer, struct arena *arena, const char *path)
{
	struct place place = locate(observer, arena, path, true);
	struct stat status;

	if (stat(path, &status) < 0)
		note_failure(observer, arena, path, errno, FINDING_SOCKET);
	else if (S_ISSOCK(status.st_mode) && is_under(place, PLAN_BIND) &&
		 !same(place.path, place.mount->target) &&
		 landlock_version() >= LANDLOCK_ABI_SOCKETS && !is_own_socket(arena, place.path))
		findings_add(observer->findings, FINDING_SOCKET, place.path);
}

/* A connection to anything but a name server shows that the last name did resolve. */
static void
note_connect(const struct observer *observer, int thread, int memory, const __u64 *arguments)
{
	AUTO_ARENA struct arena arena = { 0 };
	union {
		struct sockaddr_un local;
		struct sockaddr_in inet; /* IPv6 has its port in the same place */
		char ended[sizeof(struct sockaddr_un) + 1];
	} address = { .ended = "" };
	const char *path;

	if (pread(memory, &address, MIN((uint32_t)arguments[2], sizeof(address.local)),
		  (off_t)arguments[1]) <= 0)
		return;
	if (address.local.sun_family != AF_UNIX) {
		if (address.inet.sin_port != htons(DNS_PORT))
			findings_remove(observer->findings, FINDING_HOST, "");
		return;
	}
	path = make_absolute(&arena, thread, AT_FDCWD,
			     address.ended + offsetof(struct sockaddr_un, sun_path));
	if (path)
		note_socket(observer, &arena, path);
}

bool
observe_call(const struct observer *observer, int thread, const struct seccomp_data *call)
{
	AUTO_CLOSE int memory = openat(thread, "mem", O_RDONLY | O_CLOEXEC);
	AUTO_ARENA struct arena arena = { 0 };
	bool watched = call->nr == SYS_connect;

	if (watched)
		note_connect(observer, thread, memory, call->args);
	FOR_EACH(row, uses) {
		char given[FINDING_SUBJECT_MAX];
		const char *path;
		ssize_t length;

		if (row->number != call->nr)
			continue;
		watched = true;
		length = pread(memory, given, sizeof(given), (off_t)call->args[row->path]);
		if (length <= 0 || !memchr(given, '\0', length))
			continue;
		path = make_absolute(&arena, thread,
				     row->at == CWD ? AT_FDCWD : (int)call->args[row->at], given);
		if (path)
			note_use(observer, &arena, path, row->use, call->args[row->path + 1]);
	}
	return watched;
}

void
observe_failed_exec(const struct observer *observer, const char *command)
{
	AUTO_CLOSE int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_ARENA struct arena arena = { 0 };
	char found[PATH_MAX];
	const char *path = program_find(command, found) ? found : command;

	if (!strchr(path, '/'))
		findings_add(observer->findings, FINDING_PROGRAM, command);
	else if ((path = make_absolute(&arena, self, AT_FDCWD, path)))
		note_exec(observer, &arena, path);
}
