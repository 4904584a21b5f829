/*
 * The podman engine.
 *
 *   osabox ──────────────────────────────┐    the supervisor, as on every engine
 *     │                                  │
 *   ┌─▼─ user, mount, pid namespaces ────┼─┐
 *   │ outer init ── podman run --detach  │ │  a private /run for podman's files
 *   │   └── conmon               channel │ │
 *   │   ┌─────▼── container, our cgroup ─┼┐│
 *   │   │ osabox-init ◄──────────────────┘││  starts in an empty root, and is given the plan's
 *   │   │   └── command ── ...            ││  from outside (install_root.c)
 *   │   └─────────────────────────────────┘│
 *   └──────────────────────────────────────┘
 *
 * The command, its environment and its streams travel over the channel, and podman sees none.
 */
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "base/program.h"
#include "base/text.h"
#include "launcher/engines/podman/parts.h"
#include "launcher/init/init.h"

#define PROFILE_BYTES_MAX (1 << 20)
#define COMPLAINT_BYTES_MAX 1000
#define GRACE_MS 2000

/* Not waiting, so that a pipe gives an empty profile and no hang. */
static int
read_profile(const char *path, struct buffer *text)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, 0);
	int status = fd < 0 ? fd : buffer_read_all(text, fd);

	if (status < 0)
		return error_set(
			status,
			"cannot read the seccomp profile %s: %m. Correct the key `seccomp`, "
			"or remove it to have Osabox's own filter.",
			path);
	return 0;
}

static const char *
advice(struct arena *arena, const struct sandbox_plan *plan, const char *complaint)
{
	if (strstr(complaint, "hybrid mode"))
		return "It needs a host with one version of cgroups. Boot with "
		       "systemd.unified_cgroup_hierarchy=1, or use `engine = native`.";
	if (plan->seccomp)
		return arena_printf(arena,
				    "Check the seccomp profile %s, which binds Osabox's init too.",
				    plan->seccomp);
	return "Mend that, or use `engine = native`.";
}

/* The outer init has ended, and the inner one never spoke. */
static int
explain_failure(const struct sandbox_plan *plan, int log, struct spawned *spawned)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_FREE char *complaint = NULL;
	char text[COMPLAINT_BYTES_MAX + 1] = "";
	ssize_t length = pread(log, text, COMPLAINT_BYTES_MAX, 0);
	int status = program_wait(spawned->child), code;

	spawned->child = 0;
	code = WIFEXITED(status) ? WEXITSTATUS(status) : PODMAN_FAILED;
	if (code != 0 && code != PODMAN_FAILED)
		return error_set(-code, "%s", text);
	while (length > 0 && strchr("\n.", text[length - 1]))
		text[--length] = '\0';
	for (char *end = text; (end = strchr(end, '\n'));)
		*end = ' ';
	complaint = text_escape(*text ? text : "it ended without a word");
	return error_set(-EIO, "podman could not start the container: %s. %s", complaint,
			 advice(&arena, plan, text));
}

static int
ask_for_senders(int channel, int wanted)
{
	if (setsockopt(channel, SOL_SOCKET, SO_PASSCRED, &wanted, sizeof(wanted)) < 0)
		return error_set(-errno, "cannot set up the channel to the container: %m.");
	return 0;
}

/* The kernel adds the sender's pid, as we number it. */
static int
read_greeting(struct spawned *spawned)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
	AUTO_MESSAGE struct message greeting = { 0 };
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	const struct cmsghdr *header = NULL;
	struct ucred sender;

	if (recvmsg(spawned->channel, &message, MSG_PEEK) > 0)
		header = CMSG_FIRSTHDR(&message);
	TRY(ask_for_senders(spawned->channel, false));
	if (!header || header->cmsg_type != SCM_CREDENTIALS ||
	    channel_receive(spawned->channel, &launcher_reports, &greeting,
			    &(struct report_fields){ 0 }, 0) < 0 ||
	    greeting.type != REPORT_WAITING)
		return error_set(-EBADMSG, "the container's init sent no greeting.");
	memcpy(&sender, CMSG_DATA(header), sizeof(sender));
	spawned->init = sender.pid;
	spawned->pidfd = pidfd_open(sender.pid, 0);
	return spawned->pidfd < 0 ? error_set(-errno, "cannot find the container's init: %m.") : 0;
}

/* Nothing is read from it: the signals stay pending, for the command. */
static int
watch_for_ending_signals(void)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t set;

	sigemptyset(&set);
	FOR_EACH(number, ending)
		sigaddset(&set, *number);
	return signalfd(-1, &set, SFD_CLOEXEC);
}

/* A healthy podman is quick, so a signal ends the run as it would on another engine. */
static int
await_greeting(const struct setup *setup, int outer, int log, struct spawned *spawned)
{
	AUTO_CLOSE int signals = watch_for_ending_signals();
	struct pollfd waits[] = {
		{ .fd = spawned->channel, .events = POLLIN },
		{ .fd = outer, .events = POLLIN },
		{ .fd = signals, .events = POLLIN },
	};
	uint64_t deadline = clock_now_ms() + ENGINE_BOOT_MS;

	while (poll(waits, COUNT_OF(waits), clock_timeout(deadline)) < 0 && errno == EINTR)
		continue;
	if (waits[2].revents)
		poll(waits, 2, GRACE_MS);
	if (waits[1].revents)
		return explain_failure(setup->plan, log, spawned);
	if (waits[0].revents)
		return read_greeting(spawned);
	if (waits[2].revents)
		return error_set(-EINTR, "interrupted while podman was starting.");
	return error_set(-ETIMEDOUT,
			 "podman did not start the container in %d s. See whether the host is "
			 "overloaded, or use `engine = native`.",
			 ENGINE_BOOT_MS / 1000);
}

static int
start_container(const struct setup *setup, const char *profile, struct spawned *spawned)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int log = memfd_create("podman", MFD_CLOEXEC);
	AUTO_CLOSE int pidfd = -1;
	struct podman_outer outer = { .init = place_program(&arena, INIT_PROGRAM),
				      .profile = profile,
				      .channel = setup->channel,
				      .log = log };

	if (log < 0)
		return error_set(-errno, "cannot make a file for podman's messages: %m.");
	TRY(podman_command_make(&arena, setup->plan, &outer.command));
	TRY(ask_for_senders(spawned->channel, true));
	TRY(podman_start_outer(&outer, spawned));
	pidfd = fd_take(&spawned->pidfd);
	spawned->init = 0;
	return await_greeting(setup, pidfd, log, spawned);
}

static int
spawn(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned)
{
	AUTO_BUFFER struct buffer profile = { .limit = PROFILE_BYTES_MAX };
	const char *path = setup->plan->seccomp;

	if (setup->host_uid == 0 && prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) == 0)
		return error_set(
			-EPERM,
			"root cannot start podman without CAP_SYS_ADMIN, which the helper's "
			"socket takes away. Call as an ordinary user, or start `osabox "
			"serve` yourself.");
	if (path)
		TRY(read_profile(path, &profile));
	TRY(start_container(setup, path ? buffer_bytes(&profile) : NULL, spawned));
	if (cgroup)
		TRY(cgroup_attach(cgroup, spawned->init));
	TRY(podman_install_root(setup, spawned->pidfd));
	return init_send_setup(spawned->channel, setup);
}

/* All that podman would clean up goes with the outer init's namespaces. */
const struct engine podman_engine = { .spawn = spawn, .boots = true };
