/* What every init does: its stages, the command, the report. And the stages that all share. */
#include "launcher/native/init.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/text.h"
#include "launcher/native/stages.h"

struct setup
setup_initial(const struct plan *plan)
{
	struct setup setup = { .plan = plan,
			       .channel = -1,
			       .inherits_limits = true,
			       .uid = plan->uid,
			       .gid = plan->gid,
			       .deadline = CLOCK_NEVER,
			       .terminal = -1 };

	memcpy(setup.held, plan->limits, sizeof(setup.held));
	FOR_EACH(fd, setup.fds)
		*fd = -1;
	return setup;
}

void
setup_start_clock(struct setup *setup)
{
	if (setup->deadline == CLOCK_NEVER)
		setup->deadline = clock_deadline(setup->plan->limits[LIMIT_TIMEOUT]);
}

/*
 * If the supervisor died before this call, the channel is closed, which init_await_supervisor()
 * sees. Without a pid namespace our death would end nothing, so there the channel alone serves.
 */
int
init_die_with_supervisor(UNUSED struct setup *setup)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? error_set(-errno, "prctl failed: %m.") : 0;
}

/* It gives the word once we are in the cgroup and its watch is set. */
int
init_await_supervisor(struct setup *setup)
{
	struct order word;

	if (message_receive(setup->channel, &word, sizeof(word), NULL, 0) != sizeof(word))
		_exit(EXIT_REFUSED);
	return 0;
}

int
init_change_directory(struct setup *setup)
{
	const char *path = setup->plan->chdir;

	if (chdir(path) < 0)
		return error_set(-errno,
				 "cannot start in %s: %m. Give --chdir a directory that the "
				 "sandbox has.",
				 path);
	return 0;
}

int
init_warn(struct setup *setup)
{
	if (setup->warning && !setup->heritage.quiet && setup->heritage.streams[2] >= 0)
		say("warning: no cgroup, so limits are watched, not hard: %s", setup->warning);
	return 0;
}

static int
tell(const struct setup *setup, const struct notice *notice, const struct message_fds *fds)
{
	int status = message_send(setup->channel, notice, offsetof(struct notice, text), fds);

	return status < 0 ? error_set(status, "cannot reach the supervisor: %m.") : 0;
}

int
init_tell_started(struct setup *setup)
{
	struct notice notice = { .kind = NOTICE_STARTED };
	struct message_fds fds = { 0 };
	int status;

	setup_start_clock(setup);
	memcpy(notice.namespaces, setup->namespaces, sizeof(notice.namespaces));
	notice.value = (int)message_fds_pack(&fds, setup->fds, NOTICE_FD_COUNT);
	status = tell(setup, &notice, &fds);
	message_fds_close(&fds);
	return status;
}

int
init_greet(struct setup *setup)
{
	const struct notice greeting = { .kind = NOTICE_GREETING };

	return tell(setup, &greeting, NULL);
}

static void
open_for_watch(struct setup *setup, enum notice_fd which, int root, const char *path)
{
	if (setup->fds[which] < 0)
		setup->fds[which] =
			openat(root, path + (root != AT_FDCWD), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Whichever /proc it is in, this lists the segments of the thread that opens it. */
int
init_open_segments(struct setup *setup)
{
	if (!setup->has_cgroup)
		open_for_watch(setup, NOTICE_FD_SEGMENTS, AT_FDCWD, "/proc/sysvipc/shm");
	return 0;
}

void
init_open_view_at(struct setup *setup, int root)
{
	open_for_watch(setup, NOTICE_FD_PROC, root, "/proc");
	open_for_watch(setup, NOTICE_FD_TMP, root, "/tmp");
	open_for_watch(setup, NOTICE_FD_SHM, root, "/dev/shm");
}

int
init_open_view(struct setup *setup)
{
	init_open_view_at(setup, AT_FDCWD);
	return init_open_segments(setup); /* if the host's /proc had none */
}

int
init_set_up(struct setup *setup, const struct stage *stages)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	umask(0);
	mallopt(M_ARENA_MAX, 1); /* a thread would map one of its own */
	for (const struct stage *stage = stages; stage->run; stage++)
		TRY(stage->run(setup));
	return 0;
}

void
init_report(const struct setup *setup, struct notice *ending)
{
	if ((ending->kind == NOTICE_REFUSED || ending->kind == NOTICE_FAILED) && !ending->text[0])
		text_copy(ending->text, sizeof(ending->text), error_text());
	fd_write_all(setup->channel, ending, sizeof(*ending));
	if (setup->heritage.ahead) /* the supervisor chooses the time for the teardown */
		poll(&(struct pollfd){ .fd = setup->channel, .events = POLLRDHUP }, 1, -1);
	_exit(0);
}

void
init_main(struct setup *setup, const struct stage *stages)
{
	struct notice ending = { .kind = NOTICE_EXITED };
	int status = init_set_up(setup, stages);

	if (status < 0)
		ending = (struct notice){ .kind = NOTICE_REFUSED, .value = status };
	else if (setup->plan->argv.count > 0)
		reaper_run(setup, &ending);
	init_report(setup, &ending);
}
