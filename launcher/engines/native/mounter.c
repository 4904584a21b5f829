/*
 * The mounts take as long as all the other stages together, so a thread does them meanwhile:
 * docs/performance.md has the gain. Capabilities, the filter, Landlock and the network namespace
 * belong to one thread, and do not affect this one.
 */
#include "launcher/engines/native/mounter.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"
#include "launcher/mounts/root.h"

static struct {
	pthread_t thread;
	pid_t id;
	sem_t others_done, entered;
	int entry_status, end_status;
	char error[ERROR_TEXT_MAX];
} mounter;

static int
add_steps(struct mount_tree *tree, const struct sandbox_plan *plan, const char *roots)
{
	TRY(root_add_steps(tree, plan, roots));
	return landlock_prepare(plan, tree->root);
}

/* A spare makes the steps that every request shares, and then waits for the rest. */
static int
fill(struct mount_tree *tree, struct setup *setup)
{
	struct sandbox_plan early = *setup->plan;

	TRY(root_plant(tree));
	if (setup->spare) {
		early.mounts.count = plan_early_steps(&early);
		TRY(add_steps(tree, &early, NULL));
		sem_wait(&mounter.others_done); /* with the channel, that is */
		TRY(init_await_plan(setup, REQUEST_LATE_MOUNTS));
	}
	TRY(add_steps(tree, setup->plan, setup->roots));
	setup->fds[SANDBOX_FD_PROXY_SOCKET] = tree->socket;
	return root_enter(tree);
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
mounter_main(void *setup)
{
	struct mount_tree tree = TREE_EMPTY;

	mounter.id = gettid();
	mounter.entry_status = note(fill(&tree, setup));
	sem_post(&mounter.entered);
	if (mounter.entry_status == 0)
		mounter.end_status = note(mount_detach_old_root());
	return NULL;
}

int
mounter_start(struct setup *setup)
{
	int code;

	sem_init(&mounter.others_done, 0, 0);
	sem_init(&mounter.entered, 0, 0);
	code = pthread_create(&mounter.thread, NULL, mounter_main, setup);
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
	/* A joined thread lasts a moment longer: as a task, and as a way to init's rlimits. */
	while (sched_getscheduler(mounter.id) >= 0)
		sched_yield();
	return outcome(mounter.end_status);
}
