/* The native sandbox's set-up, as a list of stages. It runs in init, before the command. */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/text.h"
#include "base/warm.h"
#include "launcher/inner.h"
#include "launcher/native/root.h"
#include "launcher/native/stages.h"

/*
 * The mounts take as long as all the other stages together, so a thread does them meanwhile.
 * Capabilities, the filter and the network namespace belong to one thread, and do not affect it.
 */
static struct {
	sem_t others_done, done;
	int status;
	char error[ERROR_TEXT_MAX];
} mounter;

/* Stops short of what depends on the request, and waits for the true plan. */
static int
build_ahead(struct setup *setup)
{
	static struct plan plan;
	struct mounts tree = MOUNTS_EMPTY;
	int status;

	TRY(root_plant(&tree, setup->plan));
	TRY(root_add_steps(&tree, setup->plan, plan_settled_steps(setup->plan)));
	TRY(landlock_prepare(setup->plan, tree.root, tree.steps));
	plan_init(&plan);
	sem_wait(&mounter.others_done);
	init_open_view(setup, tree.root);
	warm_memory();
	status = inner_receive_setup(setup, &plan);
	if (status < 0)
		return error_set(status, "the sandbox got no plan: %m.");
	TRY(streams_place(setup));
	FOR_EACH(fd, setup->heritage.streams)
		if (*fd >= 0)
			close(*fd);
	TRY(root_finish(&tree, setup));
	return init_await_supervisor(setup);
}

static void *
mounter_main(void *context)
{
	struct setup *setup = context;

	mounter.status = setup->heritage.ahead ? build_ahead(setup) : root_build(setup);
	/*
	 * Nobody waits for this thread to end, so it must be harmless before it says that it is
	 * done.
	 */
	mounter.status = mounter.status ?: privileges_keep(0, false);
	text_copy(mounter.error, sizeof(mounter.error), error_text());
	sem_post(&mounter.done);
	return NULL;
}

static int
begin_root(struct setup *setup)
{
	pthread_t thread;
	int code;

	sem_init(&mounter.others_done, 0, 0);
	sem_init(&mounter.done, 0, 0);
	code = pthread_create(&thread, NULL, mounter_main, setup);
	return code ? error_set(-code, "cannot start a thread: %m.") : 0;
}

static int
finish_root(UNUSED struct setup *setup)
{
	sem_post(&mounter.others_done);
	while (sem_wait(&mounter.done) < 0)
		;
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
