/* The sandbox's set-up, as a list of stages. It runs in the new process, before the command. */
#include "launcher/native/init.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/message.h"
#include "base/text.h"
#include "launcher/native/stages.h"

/*
 * If the supervisor died before this call, the channel is closed, which wait_for_supervisor()
 * sees. Without a pid namespace our death would end nothing, so there the channel alone serves.
 */
static int
die_with_supervisor(UNUSED struct setup *setup)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? error_set(-errno, "prctl failed: %m.") : 0;
}

/*
 * The mounts take as long as all the other stages together, so a thread does them meanwhile.
 * Capabilities, the filter and the network namespace belong to one thread, and do not affect it.
 */
static struct {
	pthread_t thread;
	int status;
	char error[ERROR_TEXT_MAX];
} mounter;

static void *
mounter_main(void *setup)
{
	mounter.status = root_build(setup);
	text_copy(mounter.error, sizeof(mounter.error), error_text());
	return NULL;
}

static int
begin_root(struct setup *setup)
{
	int code = pthread_create(&mounter.thread, NULL, mounter_main, setup);

	return code ? error_set(-code, "cannot start a thread: %m.") : 0;
}

static int
finish_root(UNUSED struct setup *setup)
{
	int code = pthread_join(mounter.thread, NULL);

	if (code)
		return error_set(-code, "cannot wait for the mounts: %m.");
	return mounter.status < 0 ? error_set(mounter.status, "%s", mounter.error) : 0;
}

/* It gives the word once we are in the cgroup and its watch is set. */
static int
wait_for_supervisor(struct setup *setup)
{
	struct order word;

	if (message_receive(setup->channel, &word, sizeof(word), NULL, 0) != sizeof(word))
		_exit(EXIT_REFUSED);
	return 0;
}

static int
change_directory(struct setup *setup)
{
	const char *path = setup->plan->chdir;

	if (chdir(path) < 0)
		return error_set(-errno,
				 "cannot start in %s: %m. Give --chdir a directory that the "
				 "sandbox has.",
				 path);
	return 0;
}

/* Opens what the supervisor needs from inside, and says that the command is about to start. */
static int
announce(struct setup *setup)
{
	static const char *const paths[NOTICE_FD_COUNT] = {
		[NOTICE_FD_PROC] = "/proc",
		[NOTICE_FD_TMP] = "/tmp",
		[NOTICE_FD_SHM] = "/dev/shm",
		[NOTICE_FD_SEGMENTS] = "/proc/sysvipc/shm",
	};
	struct notice notice = { .kind = NOTICE_STARTED };
	struct message_fds fds = { 0 };
	int slots[NOTICE_FD_COUNT], status;

	for (int i = 0; i < NOTICE_FD_COUNT; i++)
		slots[i] = paths[i] && setup_is_isolated(setup)
				   ? open(paths[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC)
				   : -1;
	memcpy(slots, setup->fds, sizeof(setup->fds));
	if (setup->warning && !setup->heritage.quiet && setup->heritage.streams[2] >= 0)
		say("warning: no cgroup, so limits are watched, not hard: %s", setup->warning);
	TRY(streams_replace_terminal(setup, &slots[RUN_FD_TERMINAL]));
	notice.value = (int)message_fds_pack(&fds, slots, NOTICE_FD_COUNT);
	status = message_send(setup->channel, &notice, offsetof(struct notice, text), &fds);
	message_fds_close(&fds);
	return status < 0 ? error_set(status, "cannot reach the supervisor: %m.") : 0;
}

static const struct stage {
	int (*run)(struct setup *setup);
	bool at_rung_0; /* too */
} stages[] = {
	{ die_with_supervisor, false },
	{ streams_take, true }, /* and closes every other descriptor */
	{ namespaces_map_ids, false },
	{ privileges_forget_caller, false },
	{ rlimits_apply, false },
	{ begin_root, false },
	{ namespaces_enter_ipc_and_uts, false },
	{ network_enter, false },
	{ network_listen, false },
	{ wait_for_supervisor, true },
	{ namespaces_enter_cgroup, false },
	{ privileges_leave_session, true },
	{ privileges_leave_keyring, false },
	{ privileges_drop, false },
	{ privileges_load_filter, false },
	{ finish_root, false },
	{ change_directory, true },
	{ announce, true },
	{ landlock_restrict, false },
};

static int
set_up(struct setup *setup)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	umask(0);
	FOR_EACH(stage, stages)
		if (stage->at_rung_0 || setup_is_isolated(setup))
			TRY(stage->run(setup));
	return 0;
}

void
init_main(struct setup *setup)
{
	struct notice ending = { .kind = NOTICE_EXITED };
	int status = set_up(setup);

	if (status < 0)
		ending = (struct notice){ .kind = NOTICE_REFUSED, .value = status };
	else if (setup->plan->argv.count > 0)
		reaper_run(setup, &ending);
	if (ending.kind == NOTICE_REFUSED || ending.kind == NOTICE_FAILED)
		text_copy(ending.text, sizeof(ending.text), error_text());
	message_send(setup->channel, &ending, sizeof(ending), NULL);
	_exit(0);
}
