/*
 * Init has the command's ids, mounts and Landlock rules, so what it can do to a path the command
 * could do too. Two things differ: its filter allows these calls, and /proc shows it its own files.
 *
 * The command can change its memory and its paths at any moment. So arguments are read once, only
 * what has been opened as a directory is acted on, and no such call is handed back to the kernel
 * (SECCOMP_USER_NOTIF_FLAG_CONTINUE). Whatever init will not do gets the filter's own refusal.
 * Only the calls that --why watches are handed back, and without --why the filter allows those.
 */
#include "launcher/init/broker.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/fd.h"
#include "launcher/seccomp/filter.h"

/* Results beside 0 and a negative errno. */
#define DECLINED (-ECANCELED)
#define ANSWERED 1
#define WATCHED 2

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1U << 5)
#endif

#define OWN_FDS "/proc/self/fd/"

/* None of these creates or writes. */
#define DIRECTORY_FLAGS                                                                            \
	(O_DIRECTORY | O_PATH | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_NOATIME)

struct call {
	int listener;
	uint64_t id;
	const __u64 *arguments;
	int thread; /* the calling thread's directory in /proc */
};

/* Returns how many bytes there were. Those of a process that is not dumpable cannot be read. */
static ssize_t
read_memory(const struct call *call, uint64_t address, void *bytes, size_t size)
{
	AUTO_CLOSE int memory = openat(call->thread, "mem", O_RDONLY | O_CLOEXEC);

	return memory < 0 ? -1 : pread(memory, bytes, size, (off_t)address);
}

static int
read_path(const struct call *call, uint64_t address, char path[PATH_MAX])
{
	ssize_t length = read_memory(call, address, path, PATH_MAX);

	return length > 0 && memchr(path, '\0', length) ? 0 : DECLINED;
}

/* Opens the directory that the caller has as `fd`, which may be AT_FDCWD. */
static int
open_callers_directory(const struct call *call, int fd)
{
	char link[32];
	int directory;

	snprintf(link, sizeof(link), "fd/%d", fd);
	directory = openat(call->thread, fd == AT_FDCWD ? "cwd" : link,
			   O_PATH | O_DIRECTORY | O_CLOEXEC);
	return directory < 0 ? DECLINED : directory;
}

/* Looks a path up as the caller would, unless that involves /proc, where "self" is now init. */
static int
open_directory(const struct call *call, int at, const char *path, int flags, uint64_t resolve)
{
	AUTO_CLOSE int start = -1, directory = -1;
	struct statfs system;

	if (starts_with(path, "/proc/"))
		return DECLINED;
	if (path[0] != '/' || (resolve & RESOLVE_IN_ROOT))
		TRY(start = open_callers_directory(call, at));
	directory = fd_open(start, path, flags | O_DIRECTORY, 0, resolve | RESOLVE_NO_MAGICLINKS);
	if (directory == -ELOOP && !(resolve & (RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS)))
		return DECLINED;
	TRY(directory);
	if (fstatfs(directory, &system) < 0 || system.f_type == PROC_SUPER_MAGIC)
		return DECLINED;
	return fd_take(&directory);
}

/* Takes over `directory`, which may be an error. fchmod() would not accept O_PATH. */
static int
change_mode(int directory, uint64_t mode)
{
	AUTO_CLOSE int fd = directory;
	char link[32];

	if (fd < 0)
		return fd == -ENOTDIR ? DECLINED : fd;
	snprintf(link, sizeof(link), OWN_FDS "%d", fd);
	return chmod(link, mode & ALLPERMS) < 0 ? -errno : 0;
}

static int
change_mode_at(const struct call *call, int at, uint64_t address, uint64_t mode)
{
	char path[PATH_MAX], *end;

	TRY(read_path(call, address, path));
	/* libc names a descriptor in this way when it must not follow a symlink, as for tar. */
	if (starts_with(path, OWN_FDS)) {
		long fd = strtol(path + strlen(OWN_FDS), &end, 10);

		if (*end == '\0' && end > path + strlen(OWN_FDS) && fd >= 0 && fd <= INT_MAX)
			return change_mode(open_callers_directory(call, (int)fd), mode);
	}
	return change_mode(open_directory(call, at, path, O_PATH, 0), mode);
}

#ifdef SYS_chmod
static int
answer_chmod(const struct call *call)
{
	return change_mode_at(call, AT_FDCWD, call->arguments[0], call->arguments[1]);
}
#endif

static int
answer_fchmodat(const struct call *call)
{
	return change_mode_at(call, (int)call->arguments[0], call->arguments[1],
			      call->arguments[2]);
}

static int
answer_fchmod(const struct call *call)
{
	int fd = (int)call->arguments[0];

	return fd < 0 ? -EBADF : change_mode(open_callers_directory(call, fd), call->arguments[1]);
}

/* Only with O_DIRECTORY, which is all that tar asks for. Such an open waits for no FIFO. */
static int
answer_openat2(const struct call *call)
{
	struct seccomp_notif_addfd reply = { .id = call->id, .flags = SECCOMP_ADDFD_FLAG_SEND };
	AUTO_CLOSE int directory = -1;
	struct open_how how;
	char path[PATH_MAX];

	if (call->arguments[3] != sizeof(how) ||
	    read_memory(call, call->arguments[2], &how, sizeof(how)) != sizeof(how) ||
	    !(how.flags & O_DIRECTORY) || (how.flags & ~(uint64_t)DIRECTORY_FLAGS) || how.mode)
		return DECLINED;
	TRY(read_path(call, call->arguments[1], path));
	/* The kernel hands over no O_PATH descriptor, so the directory must be readable too. */
	directory = open_directory(call, (int)call->arguments[0], path, (int)how.flags & ~O_PATH,
				   how.resolve);
	if (directory < 0)
		return directory == -EACCES && (how.flags & O_PATH) ? DECLINED : directory;
	reply.srcfd = directory;
	reply.newfd_flags = how.flags & O_CLOEXEC;
	return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &reply) < 0 ? -errno : ANSWERED;
}

/* One for each call that command_refusals[] in launcher/seccomp/calls.c marks as brokered. */
static const struct handler {
	int number;
	int refusal; /* the error for a call that it declines */
	int (*answer)(const struct call *call);
} handlers[] = {
#ifdef SYS_chmod
	{ SYS_chmod, EPERM, answer_chmod },
#endif
	{ SYS_fchmod, EPERM, answer_fchmod },
	{ SYS_fchmodat, EPERM, answer_fchmodat },
	{ SYS_openat2, ENOSYS, answer_openat2 },
};

static int
handle(int listener, const struct seccomp_notif *request, const struct observer *observer)
{
	struct call call = { listener, request->id, request->data.args, -1 };
	AUTO_CLOSE int thread = -1;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", request->pid);
	call.thread = thread = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* While the call still waits, that id cannot have passed to another thread. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) < 0)
		return -errno;
	FOR_EACH(handler, handlers) {
		if (handler->number == request->data.nr) {
			int status = thread < 0 ? DECLINED : handler->answer(&call);

			return status == DECLINED ? -handler->refusal : status;
		}
	}
	for (const struct filter_call *refused = filter_reported; refused->name; refused++) {
		if (refused->number == request->data.nr) {
			findings_add(observer->findings, FINDING_CALL, refused->name);
			return -EPERM;
		}
	}
	return observe_call(observer, thread, &request->data) ? WATCHED : -ENOSYS;
}

/* Either ioctl fails if a signal has ended the call meanwhile, and then nobody waits. */
void
broker_answer(int listener, const struct observer *observer)
{
	struct seccomp_notif request = { 0 };
	struct seccomp_notif_resp reply = { 0 };

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return;
	reply.id = request.id;
	reply.error = handle(listener, &request, observer);
	if (reply.error == WATCHED)
		reply = (struct seccomp_notif_resp){ request.id,
						     .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	if (reply.error != ANSWERED)
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static int
load(const struct sock_fprog *filter, unsigned flags)
{
	int result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter);

	return result < 0 ? -errno : result;
}

/* From Linux 5.19, a signal need not interrupt a watched call that init has begun to look at. */
int
broker_attach(int socket, const struct sandbox_plan *plan, bool watches)
{
	const unsigned listens = SECCOMP_FILTER_FLAG_NEW_LISTENER;
	bool tight = plan->rung >= 2;
	AUTO_CLOSE int listener = -1;

	if (watches)
		listener = load(&filter_watching[tight],
				listens | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	if (listener < 0)
		listener =
			load(watches ? &filter_watching[tight] : &filter_brokering[tight], listens);
	if (listener < 0)
		return load(&filter_refusing[tight], 0);
	return channel_send_fd(socket, listener);
}
