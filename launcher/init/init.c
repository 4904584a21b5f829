#include "launcher/init/init.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

static int
report(const struct setup *setup, enum report_type type, const struct report_fields *fields,
       const int *fds)
{
	int status = channel_send(setup->channel, &launcher_reports, type, fields, fds);

	return status < 0 ? error_set(status, "cannot reach the supervisor: %m.") : 0;
}

/*
 * Anything but that request means that the supervisor has cancelled the run, or has gone. What the
 * fields point at is never freed.
 */
static void
await_request(const struct setup *setup, enum request_type type, struct request_fields *fields)
{
	AUTO_MESSAGE struct message message = { 0 };

	if (channel_receive(setup->channel, &launcher_requests, &message, fields, CLOCK_NEVER) <
		    0 ||
	    message.type != type)
		_exit(EXIT_REFUSED);
	for (size_t slot = 0; slot < message.fd_count; slot++)
		fields->inherited.streams[slot] = fd_take(&message.fds[slot]);
	arena_adopt(&fields->command.arena, &message.arena);
}

int
init_send_setup(int channel, const struct setup *setup)
{
	const struct request_fields fields = { .plan = *setup->plan,
					       .has_cgroup = setup->has_cgroup,
					       .warning = setup->warning,
					       .host_uid = setup->host_uid };
	int status =
		channel_send(channel, &launcher_requests, REQUEST_SETUP, &fields, &setup->resolver);

	return status < 0 ? error_set(status, "cannot send the plan to the sandbox: %m.") : 0;
}

int
init_await_plan(struct setup *setup, enum request_type type)
{
	static struct request_fields fields;
	int channel = setup->channel;

	TRY(report(setup, REPORT_WAITING, NULL, NULL));
	await_request(setup, type, &fields);
	if (type == REQUEST_SETUP) {
		*setup = setup_initial(&fields.plan);
		setup->channel = channel;
		setup->has_cgroup = fields.has_cgroup;
		setup->warning = fields.warning;
		setup->host_uid = fields.host_uid;
		setup->resolver = fields.inherited.streams[0]; /* the first slot */
	}
	setup->plan = &fields.plan;
	setup->roots = fields.roots;
	return 0;
}

/*
 * If the supervisor died before this call, the channel is closed, which the next wait for a request
 * sees. Without a pid namespace our death would end nothing, so there the channel alone serves.
 */
int
init_die_with_supervisor(UNUSED struct setup *setup)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? error_set(-errno, "prctl failed: %m.") : 0;
}

/* Under cgroup v1 the supervisor moves init there after its birth. */
int
init_await_cgroup(struct setup *setup)
{
	await_request(setup, REQUEST_PROCEED, &(struct request_fields){ 0 });
	return 0;
}

static void
open_for_watch(struct setup *setup, enum sandbox_fd which, const char *path)
{
	if (setup->fds[which] < 0)
		setup->fds[which] = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Whichever /proc it is in, this file lists the segments of the thread that opens it. */
int
init_open_segments(struct setup *setup)
{
	if (!setup->has_cgroup)
		open_for_watch(setup, SANDBOX_FD_SEGMENTS, "/proc/sysvipc/shm");
	return 0;
}

int
init_open_view(struct setup *setup)
{
	open_for_watch(setup, SANDBOX_FD_PROC, "/proc");
	open_for_watch(setup, SANDBOX_FD_TMP, "/tmp");
	open_for_watch(setup, SANDBOX_FD_SHM, "/dev/shm");
	return init_open_segments(setup); /* if the host's /proc had none */
}

int
init_report_ready(struct setup *setup)
{
	struct report_fields fields = { 0 };

	memcpy(fields.enforcement.namespaces, setup->namespaces, sizeof(setup->namespaces));
	TRY(report(setup, REPORT_READY, &fields, setup->fds));
	FOR_EACH(fd, setup->fds)
		fd_close(fd);
	return 0;
}

int
init_await_command(struct setup *setup)
{
	struct request_fields fields = { 0 };

	await_request(setup, REQUEST_EXEC, &fields);
	setup->command = fields.command;
	setup->inherited = fields.inherited;
	setup->deadline = clock_deadline(fields.command.timeout_ms);
	return 0;
}

int
init_change_directory(struct setup *setup)
{
	if (chdir(setup->command.chdir) < 0)
		return error_set(-errno,
				 "cannot start in %s: %m. Name a directory that the sandbox has.",
				 setup->command.chdir);
	return 0;
}

int
init_warn(struct setup *setup)
{
	if (setup->warning && !setup->inherited.quiet &&
	    setup->inherited.streams[STDERR_FILENO] >= 0)
		say("warning: no cgroup, so limits are watched, not hard: %s", setup->warning);
	return 0;
}

int
init_report_started(struct setup *setup)
{
	AUTO_CLOSE int master = setup->relay_socket < 0 ? fd_take(&setup->master) : -1;

	return report(setup, REPORT_STARTED, NULL, &master);
}

void
init_set_up(struct setup *setup, const struct stage *stages)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	umask(0);
	mallopt(M_ARENA_MAX, 1); /* a thread would map one of its own */
	for (const struct stage *stage = stages; stage->run; stage++) {
		int status = stage->run(setup);

		if (status < 0) {
			report_refusal(setup->channel, status);
			_exit(0);
		}
	}
}
