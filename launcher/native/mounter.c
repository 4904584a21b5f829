/*
 * The mounts take as long as all the other stages together, so a thread does them meanwhile.
 * Capabilities, the filter, Landlock and the network namespace belong to one thread, and do not
 * affect it.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/text.h"
#include "launcher/native/rest.h"
#include "launcher/native/root.h"
#include "launcher/native/stages.h"

#define STACK_BYTES (1 << 20)

static struct {
	pthread_t thread;
	pid_t id;
	void *stack;
	sem_t others_done, entered;
	int entry_status, end_status;
	char error[ERROR_TEXT_MAX];
} mounter;

static int
fill(struct mounts *tree, const struct plan *plan)
{
	return root_fill(tree, plan) ?: landlock_prepare(plan, tree->root);
}

/* Stops short of what depends on the request, and waits for the true plan. */
static int
fill_ahead(struct mounts *tree, struct setup *setup)
{
	static struct plan plan;
	int is_whole = false;

	plan_init_settled(&plan, setup->plan);
	TRY(fill(tree, &plan));
	sem_wait(&mounter.others_done);
	init_open_view_at(setup, tree->root);
	pages_warm();
	TRY(init_greet(setup));
	while (!is_whole) {
		TRY(is_whole = rest_receive(setup->channel, &plan));
		TRY(root_add_steps(tree, &plan));
		TRY(landlock_prepare(&plan, tree->root));
	}
	setup->plan = &plan;
	return 0;
}

static int
note(int status)
{
	if (status < 0)
		text_copy(mounter.error, sizeof(mounter.error), error_text());
	return status;
}

/* Detaching the host's mounts is mostly a wait for the kernel, so the stages go on meanwhile. */
static void *
mounter_main(void *context)
{
	struct setup *setup = context;
	struct mounts tree = MOUNTS_EMPTY;
	bool ahead = setup->heritage.ahead;
	int status = ahead ? fill_ahead(&tree, setup) : fill(&tree, setup->plan);

	mounter.id = gettid();
	mounter.entry_status = note(status ?: root_enter(&tree, setup));
	sem_post(&mounter.entered);
	if (mounter.entry_status == 0)
		mounter.end_status = note(root_detach_host());
	/* Nothing may run until the supervisor has found that what was built ahead still holds. */
	if (mounter.entry_status == 0 && ahead)
		init_await_supervisor(setup);
	return NULL;
}

int
mounter_start(struct setup *setup)
{
	pthread_attr_t attributes;
	int code;

	/* libc would keep a stack of its own making for as long as the sandbox lives. */
	mounter.stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN, -1, 0);
	if (mounter.stack == MAP_FAILED)
		return error_set(-errno, "cannot map a thread's stack: %m.");
	sem_init(&mounter.others_done, 0, 0);
	sem_init(&mounter.entered, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, mounter.stack, STACK_BYTES);
	code = pthread_create(&mounter.thread, &attributes, mounter_main, setup);
	pthread_attr_destroy(&attributes);
	return code ? error_set(-code, "cannot start a thread: %m.") : 0;
}

static int
outcome(int status)
{
	return status < 0 ? error_set(status, "%s", mounter.error) : 0;
}

int
mounter_await_root(UNUSED struct setup *setup)
{
	sem_post(&mounter.others_done);
	if (TEMP_FAILURE_RETRY(sem_wait(&mounter.entered)) < 0)
		return error_set(-errno, "cannot wait for the mounts: %m.");
	return outcome(mounter.entry_status);
}

int
mounter_await_end(UNUSED struct setup *setup)
{
	int code = pthread_join(mounter.thread, NULL);

	if (code)
		return error_set(-code, "cannot wait for the mounts: %m.");
	/* A joined thread lasts a moment longer, and its id would lead to init's rlimits. */
	while (sched_getscheduler(mounter.id) >= 0)
		sched_yield();
	pages_abandon(mounter.stack, STACK_BYTES);
	return outcome(mounter.end_status);
}
