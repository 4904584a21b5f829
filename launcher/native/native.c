/* The native sandbox's set-up, as a list of stages. It runs in init, before the command. */
#include <pthread.h>

#include "base/text.h"
#include "launcher/native/stages.h"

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

static const struct stage walls[] = {
	{ init_die_with_supervisor },
	{ streams_take },
	{ namespaces_map_ids },
	{ privileges_forget_caller },
	{ rlimits_apply },
	{ begin_root },
	{ namespaces_enter_ipc_and_uts },
	{ network_enter },
	{ proxy_listen },
	{ init_await_supervisor },
	{ namespaces_enter_cgroup },
	{ privileges_leave_session },
	{ privileges_leave_keyring },
	{ privileges_drop },
	{ privileges_load_filter },
	{ finish_root },
	{ init_change_directory },
	{ init_announce },
	{ landlock_restrict },
	{ 0 },
};

static const struct stage rung_0[] = {
	{ streams_take },          { init_await_supervisor }, { privileges_leave_session },
	{ init_change_directory }, { init_announce },         { 0 },
};

void
native_main(struct setup *setup)
{
	init_main(setup, setup_is_isolated(setup) ? walls : rung_0);
}
