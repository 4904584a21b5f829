/* From the start of a run to its result. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/pages.h"
#include "launcher/supervisor/sandbox.h"

/* How long init gets to end the run, and so keep its CPU time on the books, before it is killed. */
#define INIT_GRACE_MS 250

/* For so long before its deadline, a run is checked for being stuck at its memory limit. */
#define MEMORY_LOOK_LEAD_MS 1000

/* Where a run was built ahead, its result gets to the caller before the teardown takes the CPUs. */
#define RESULT_LEAD_US 500

static void
kill_init(const struct sandbox *sandbox)
{
	if (sandbox->spawned.pidfd >= 0)
		pidfd_send_signal(sandbox->spawned.pidfd, SIGKILL, NULL, 0);
}

/* Whether what the command has left behind may live on. */
static bool
lingers(const struct sandbox *sandbox)
{
	const struct plan *plan = sandbox->plan;

	return plan->custom && sandbox->ending.kind == NOTICE_EXITED && !plan_has_limits(plan) &&
	       !(plan->custom->traits & CUSTOM_DIE_WITH_PARENT);
}

void
sandbox_free(struct run *run)
{
	struct sandbox *sandbox = (struct sandbox *)run;

	if (sandbox->resumed)
		usleep(RESULT_LEAD_US);
	if (!lingers(sandbox))
		kill_init(sandbox);
	fd_close(&sandbox->channel);
	if (sandbox->runtime->release)
		sandbox->runtime->release(&sandbox->spawned);
	watch_free(sandbox->watch); /* while init ends: this takes /proc and /tmp down */
	if (sandbox->spawned.child > 0)
		waitpid(sandbox->spawned.child, NULL, 0);
	cgroup_destroy(sandbox->cgroup);
	covers_free(sandbox->covers);
	ahead_free(sandbox->ahead);
	fd_close(&sandbox->spawned.pidfd);
	run_close(run);
	free(sandbox);
}

void
sandbox_tell(const struct sandbox *sandbox, struct order order)
{
	if (sandbox->runtime->order)
		sandbox->runtime->order(&sandbox->spawned, order);
	else
		send(sandbox->channel, &order, sizeof(order), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* The first cause counts. Init is never killed at rung 0, where only it can end the rest. */
static void
stop(struct sandbox *sandbox, enum stop_cause cause)
{
	if (sandbox->cause != STOP_NONE || cause == STOP_NONE ||
	    sandbox->ending.kind != NOTICE_NONE)
		return;
	sandbox->cause = cause;
	sandbox->deadline = sandbox->watch_at = CLOCK_NEVER;
	if (sandbox->plan->engine != PLAN_ENGINE_NONE)
		sandbox->run.wake_at = sandbox->kill_at = clock_now_ms() + INIT_GRACE_MS;
	sandbox_tell(sandbox, (struct order){ ORDER_CANCEL, 0 });
}

void
sandbox_order(struct run *run, struct order order)
{
	if (order.kind == ORDER_CANCEL)
		stop((struct sandbox *)run, STOP_CANCELLED);
	else
		sandbox_tell((struct sandbox *)run, order);
}

static void
begin(struct sandbox *sandbox, int present, struct message_fds *received)
{
	int fds[NOTICE_FD_COUNT];

	message_fds_unpack(received, present, fds, NOTICE_FD_COUNT);
	memcpy(sandbox->run.fds, fds, sizeof(sandbox->run.fds));
	sandbox->started = true;
	if (sandbox->runtime->boots && sandbox->cause == STOP_NONE)
		sandbox->deadline = clock_deadline(sandbox->plan->limits[LIMIT_TIMEOUT]);
	if (!sandbox->watch)
		return;
	watch_begin(sandbox->watch, &(struct watch_view){
					    .proc = fds[NOTICE_FD_PROC],
					    .tmp = fds[NOTICE_FD_TMP],
					    .shm = fds[NOTICE_FD_SHM],
					    .segments = fds[NOTICE_FD_SEGMENTS],
					    .memory = fds[NOTICE_FD_MEMORY],
				    });
	sandbox->watch_at = 0;
}

/* Reads one notice. Returns false if none was waiting. */
static bool
listen_to_init(struct sandbox *sandbox, enum run_event *event)
{
	struct message_fds fds = { 0 };
	struct notice notice = { 0 };
	ssize_t length =
		message_receive(sandbox->channel, &notice, sizeof(notice), &fds, MSG_DONTWAIT);

	/* An init that exits with orders unread causes one ECONNRESET, ahead of its notices. */
	if (length <= 0 && length != -EAGAIN && length != -ECONNRESET)
		epoll_ctl(sandbox->run.fd, EPOLL_CTL_DEL, sandbox->channel, NULL);
	if (notice.kind == NOTICE_STARTED && !sandbox->started) {
		memcpy(sandbox->run.offer.namespaces, notice.namespaces, sizeof(notice.namespaces));
		begin(sandbox, notice.value, &fds);
	} else if (notice.kind == NOTICE_GREETING) {
		sandbox->greeted = true;
	} else if (notice.kind == NOTICE_STOPPED) {
		*event = RUN_STOPPED;
	} else if (notice.kind >= NOTICE_REFUSED) {
		sandbox->ending = notice;
	}
	message_fds_close(&fds);
	return length > 0 || length == -ECONNRESET;
}

/* Returns when to look again. Init keeps the deadline too, so a look at the deadline is too late.
 */
static uint64_t
look_at_memory(struct sandbox *sandbox, uint64_t now)
{
	if (!sandbox->cgroup || sandbox->deadline == CLOCK_NEVER)
		return CLOCK_NEVER;
	if (now + MEMORY_LOOK_LEAD_MS < sandbox->deadline)
		return sandbox->deadline - MEMORY_LOOK_LEAD_MS;
	sandbox->memory_was_full |= cgroup_memory_is_full(sandbox->cgroup);
	return now + MEMORY_LOOK_LEAD_MS / 4;
}

static void
keep_time(struct sandbox *sandbox)
{
	uint64_t now = clock_now_ms(), memory_at;

	if (now >= sandbox->watch_at) {
		sandbox->watch_at = watch_step(sandbox->watch, &sandbox->report);
		stop(sandbox, verdict_cause_of(sandbox->report.exceeded));
	}
	if (!sandbox->settled && sandbox->started && now >= sandbox->began_at + INIT_SETTLE_MS) {
		sandbox->settled = true;
		pages_shed();
	}
	if (now >= sandbox->deadline) {
		stop(sandbox, STOP_TIMEOUT);
		sandbox->deadline = CLOCK_NEVER;
	}
	if (now >= sandbox->kill_at) {
		kill_init(sandbox);
		sandbox->kill_at = CLOCK_NEVER;
	}
	sandbox->run.wake_at = MIN(sandbox->watch_at, MIN(sandbox->deadline, sandbox->kill_at));
	memory_at = look_at_memory(sandbox, now);
	sandbox->run.wake_at = MIN(sandbox->run.wake_at, memory_at);
}

static void
check_covers(struct sandbox *sandbox)
{
	const char *replaced = covers_check(sandbox->covers);

	if (!replaced)
		return;
	sandbox->uncovered = replaced;
	stop(sandbox, STOP_CANCELLED);
}

enum run_event
sandbox_step(struct run *run)
{
	struct sandbox *sandbox = (struct sandbox *)run;
	enum run_event event = RUN_QUIET;
	struct epoll_event ready[4];
	int count = epoll_wait(run->fd, ready, COUNT_OF(ready), 0);
	bool init_gone = false;

	for (int i = 0; i < count; i++) {
		int fd = ready[i].data.fd;

		if (fd == sandbox->spawned.pidfd) {
			init_gone = true;
		} else if (fd == covers_fd(sandbox->covers)) {
			check_covers(sandbox);
		} else if (fd != sandbox->channel) {
			epoll_ctl(run->fd, EPOLL_CTL_DEL, fd, NULL);
			stop(sandbox, STOP_MEMORY);
		}
	}
	while (count > 0 && event == RUN_QUIET && listen_to_init(sandbox, &event))
		;
	/* Init sends its ending only when it is the last one left. */
	if (event == RUN_QUIET && (init_gone || sandbox->ending.kind != NOTICE_NONE))
		return RUN_ENDED;
	keep_time(sandbox);
	return event;
}

/* Asks the kernel and the watch what the run used, and which limits it came up against. */
static void
take_stock(struct sandbox *sandbox, struct verdict *verdict, struct result *result)
{
	struct cgroup_usage usage = { 0 };

	result->wall_ms = clock_now_ms() - sandbox->began_at;
	if (sandbox->watch)
		watch_finish(sandbox->watch, &sandbox->report);
	if (sandbox->cgroup)
		cgroup_read(sandbox->cgroup, &usage);
	result->enforced_by = sandbox->run.offer.enforced_by;
	result->cpu_ms = usage.cpu_ms ?: sandbox->ending.cpu_ms;
	result->peak_memory =
		usage.peak_memory
			?: MAX(sandbox->report.peak_memory, sandbox->ending.largest_resident);

	verdict->reached = sandbox->report.reached | sandbox->ending.reached;
	/* Under an rlimit a refused fork leaves no trace, but a full house at the end tells. */
	if (usage.tasks_refused ||
	    ((!sandbox->cgroup || sandbox->runtime->has_own_kernel) &&
	     sandbox->ending.survivors > 0 &&
	     sandbox->ending.survivors + 1 >= sandbox->plan->limits[LIMIT_TASKS]))
		verdict->reached |= LIMIT_BIT(LIMIT_TASKS);
	verdict->cause = usage.out_of_memory ? STOP_MEMORY : sandbox->cause ?: verdict_cause_of(sandbox->report.exceeded);
}

void
sandbox_finish(struct run *run, struct result *result)
{
	struct sandbox *sandbox = (struct sandbox *)run;
	const struct notice *ending = &sandbox->ending;
	struct verdict verdict = { 0 };

	/* An init ends without a word if it is killed, or has become the command. */
	if (ending->kind == NOTICE_NONE)
		verdict.status = SIGKILL;
	if (ending->kind == NOTICE_NONE && sandbox->spawned.child == sandbox->spawned.init) {
		waitpid(sandbox->spawned.child, &verdict.status, 0);
		sandbox->spawned.child = 0;
	}
	take_stock(sandbox, &verdict, result);
	if (ending->kind == NOTICE_TIMED_OUT && verdict.cause == STOP_NONE)
		verdict.cause = STOP_TIMEOUT;
	if (verdict.cause == STOP_TIMEOUT && sandbox->memory_was_full)
		verdict.reached |= LIMIT_BIT(LIMIT_MEMORY);
	if (ending->kind == NOTICE_EXITED || ending->kind == NOTICE_TIMED_OUT)
		verdict.status = ending->value;

	check_covers(sandbox);
	if (sandbox->uncovered) {
		error_record(-ESTALE,
			     "the run was ended: %s was replaced from outside, or can no longer be "
			     "seen. The sandbox cannot protect or hide a new file there, and the "
			     "command may have reached it for a moment. Check it, then run the "
			     "command again.",
			     sandbox->uncovered);
		result_fail(result);
	} else if ((ending->kind == NOTICE_FAILED || ending->kind == NOTICE_REFUSED) &&
		   verdict.cause == STOP_NONE) {
		result->outcome = OUTCOME_ERROR;
		result->exit_code = ending->kind == NOTICE_FAILED ? ending->value : EXIT_REFUSED;
		result_say(result, "%.*s", ERROR_TEXT_MAX - 1, ending->text);
	} else if (ending->kind == NOTICE_NONE && !WIFSIGNALED(verdict.status) &&
		   !sandbox->plan->custom) {
		error_record(-EIO, "the sandbox's init ended without a report.");
		result_fail(result);
	} else {
		verdict_pass(&verdict, sandbox->plan, result);
	}
}
