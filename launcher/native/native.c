/* The native sandbox's set-up, as a list of stages. It runs in init, before the command. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/text.h"
#include "launcher/native/rest.h"
#include "launcher/native/root.h"
#include "launcher/native/stages.h"

#define STACK_BYTES (1 << 20)

/*
 * The mounts take as long as all the other stages together, so a thread does them meanwhile.
 * Capabilities, the filter and the network namespace belong to one thread, and do not affect it.
 */
static struct {
	pthread_t thread;
	void *stack;
	sem_t others_done;
	int status;
	char error[ERROR_TEXT_MAX];
} mounter;

/* Stops short of what depends on the request, and waits for the true plan. */
static int
build_ahead(struct setup *setup)
{
	static struct plan plan;
	struct mounts tree = MOUNTS_EMPTY;
	int is_whole = false;

	plan_init(&plan);
	for (size_t i = 0, settled = plan_settled_steps(setup->plan); i < settled; i++)
		plan_add_mount(&plan, setup->plan->mounts.items[i]);
	TRY(root_fill(&tree, &plan));
	TRY(landlock_prepare(&plan, tree.root));
	sem_wait(&mounter.others_done);
	init_open_view(setup, tree.root);
	pages_warm();
	TRY(init_greet(setup));
	while (!is_whole) {
		TRY(is_whole = rest_receive(setup->channel, &plan));
		TRY(root_add_steps(&tree, &plan));
	}
	setup->plan = &plan;
	TRY(root_finish(&tree, setup));
	return init_await_supervisor(setup);
}

static void *
mounter_main(void *context)
{
	struct setup *setup = context;

	mounter.status = setup->heritage.ahead ? build_ahead(setup) : root_build(setup);
	text_copy(mounter.error, sizeof(mounter.error), error_text());
	return NULL;
}

static int
begin_root(struct setup *setup)
{
	pthread_attr_t attributes;
	int code;

	/* libc would keep a stack of its own making for as long as the sandbox lives. */
	mounter.stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN, -1, 0);
	if (mounter.stack == MAP_FAILED)
		return error_set(-errno, "cannot map a thread's stack: %m.");
	sem_init(&mounter.others_done, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, mounter.stack, STACK_BYTES);
	code = pthread_create(&mounter.thread, &attributes, mounter_main, setup);
	pthread_attr_destroy(&attributes);
	return code ? error_set(-code, "cannot start a thread: %m.") : 0;
}

static int
finish_root(UNUSED struct setup *setup)
{
	int code;

	sem_post(&mounter.others_done);
	code = pthread_join(mounter.thread, NULL);
	if (code)
		return error_set(-code, "cannot wait for the mounts: %m.");
	pages_abandon(mounter.stack, STACK_BYTES);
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
	{ init_open_segments },
	{ landlock_find_queues },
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
