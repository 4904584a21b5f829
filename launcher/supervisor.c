/*
 * The supervisor of a run, on any engine. On the native one:
 *
 *   caller ── osabox            the supervisor, outside every wall: keeps the time, watches what
 *               │   ▲           no kernel limit covers, relays the terminal, writes the result
 *        orders │   │ notices
 *   ┌───────────▼───┴───────── namespaces, cgroup ──┐
 *   │          init            pid 1: builds the root, gives up every privilege (native.c),
 *   │            │             then passes signals on and reaps (reaper.c)
 *   │         command ── ...                        │
 *   └───────────────────────────────────────────────┘
 *
 * When the command ends, init kills and reaps the rest. When the supervisor ends, init gets
 * SIGKILL, and the kernel ends a pid namespace with its init. Rung 0 is the same picture
 * without the box. podman/podman.c and gvisor/gvisor.c have theirs.
 */
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/text.h"
#include "launcher/ahead.h"
#include "launcher/inner.h"
#include "launcher/native/stages.h"
#include "launcher/runtime.h"
#include "launcher/verdict.h"
#include "launcher/watch/watch.h"

/* How long init gets to end the run, and so keep its CPU time on the books, before it is killed. */
#define INIT_GRACE_MS 250
#define BOOT_PATIENCE_MS 120000

static const struct runtime *const runtimes[PLAN_ENGINE_COUNT] = {
	[PLAN_ENGINE_NONE] = &native_runtime,
	[PLAN_ENGINE_NATIVE] = &native_runtime,
	[PLAN_ENGINE_PODMAN] = &podman_runtime,
	[PLAN_ENGINE_GVISOR] = &gvisor_runtime,
};

struct sandbox {
	struct run run;
	const struct plan *plan;
	const struct runtime *runtime;
	struct setup setup;
	struct ahead *ahead; /* until it is resumed */
	struct cgroup_run *cgroup;
	struct watch *watch;
	struct watch_report report;
	struct spawned spawned;
	int channel;
	uint64_t began_at, deadline, watch_at, kill_at;
	bool greeted, started;
	enum stop_cause cause;
	struct notice ending;
};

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

static void
sandbox_free(struct run *run)
{
	struct sandbox *sandbox = (struct sandbox *)run;

	if (!lingers(sandbox))
		kill_init(sandbox);
	fd_close(&sandbox->channel);
	if (sandbox->runtime->release)
		sandbox->runtime->release(&sandbox->spawned);
	if (sandbox->spawned.child > 0)
		waitpid(sandbox->spawned.child, NULL, 0);
	cgroup_destroy(sandbox->cgroup);
	watch_free(sandbox->watch);
	ahead_free(sandbox->ahead);
	fd_close(&sandbox->spawned.pidfd);
	run_close(run);
	free(sandbox);
}

static int
choose_enforcer(struct sandbox *sandbox, struct setup *setup)
{
	const uint64_t *limits = sandbox->setup.held;
	struct launcher_offer *offer = &sandbox->run.offer;
	const struct cgroup_limits wanted = {
		.memory = limits[LIMIT_MEMORY],
		.cpus = limits[LIMIT_CPUS],
		.tasks = limits[LIMIT_TASKS] + (limits[LIMIT_TASKS] != LIMIT_NONE), /* init */
	};
	int version = cgroup_create(&wanted, &sandbox->cgroup);

	offer->watched |= LIMIT_BIT(LIMIT_WORK_SIZE);
	offer->landlock = sandbox->runtime->has_own_kernel ? 0 : landlock_version();
	if (version != -ENOTSUP) {
		offer->enforced_by = version == 2 ? ENFORCER_CGROUP2 : ENFORCER_CGROUP1;
		setup->has_cgroup = true;
		return MIN(version, 0);
	}
	if (sandbox->plan->require_cgroup)
		return error_set(version,
				 "the policy says require_cgroup = yes, and there is none: %s",
				 error_text());
	offer->enforced_by = ENFORCER_RLIMIT;
	text_copy(offer->no_cgroup, sizeof(offer->no_cgroup), error_text());
	setup->warning = offer->no_cgroup;
	rlimits_describe(setup, offer);
	return 0;
}

static int
wake_on(const struct sandbox *sandbox, int fd)
{
	if (fd >= 0 && epoll_ctl(sandbox->run.fd, EPOLL_CTL_ADD, fd,
				 &(struct epoll_event){ EPOLLIN, .data.fd = fd }) < 0)
		return error_set(-errno, "cannot wait for the sandbox: %m.");
	return 0;
}

static int
spawn_init(struct sandbox *sandbox, struct setup *setup)
{
	int ends[2], status;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(-errno, "cannot make a channel to the sandbox: %m.");
	sandbox->channel = ends[0];
	setup->channel = ends[1];
	sandbox->spawned.channel = ends[0];
	status = sandbox->runtime->spawn(setup, sandbox->cgroup, &sandbox->spawned);
	close(ends[1]);
	sandbox->run.offer.init = sandbox->spawned.init;
	return status;
}

static void
tell_init(const struct sandbox *sandbox, struct order order)
{
	if (sandbox->runtime->order)
		sandbox->runtime->order(&sandbox->spawned, order);
	else
		send(sandbox->channel, &order, sizeof(order), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* What follows spawn_init() is done while init is busy with the mounts. */
static int
launch(struct sandbox *sandbox, struct setup *setup)
{
	bool limited =
		sandbox->plan->custom ? plan_wants_cgroup(sandbox->plan) : setup_is_isolated(setup);

	if (limited)
		TRY(choose_enforcer(sandbox, setup));
	if (setup->heritage.ahead)
		sandbox->ahead = ahead_note(sandbox->plan);
	TRY(spawn_init(sandbox, setup));
	if (limited && !sandbox->ahead)
		TRY(watch_create(sandbox->plan->workdir, sandbox->setup.held, setup->has_cgroup,
				 &sandbox->watch));
	sandbox->run.fd = epoll_create1(EPOLL_CLOEXEC);
	TRY(wake_on(sandbox, sandbox->channel));
	TRY(wake_on(sandbox, sandbox->spawned.pidfd));
	if (sandbox->cgroup)
		TRY(wake_on(sandbox, cgroup_alarm(sandbox->cgroup)));
	if (!sandbox->runtime->order)
		tell_init(sandbox, (struct order){ ORDER_THAW, 0 });
	return 0;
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
	tell_init(sandbox, (struct order){ ORDER_CANCEL, 0 });
}

static void
sandbox_order(struct run *run, struct order order)
{
	if (order.kind == ORDER_CANCEL)
		stop((struct sandbox *)run, STOP_CANCELLED);
	else
		tell_init((struct sandbox *)run, order);
}

static uint64_t
deadline_after(uint64_t timeout)
{
	return timeout == LIMIT_NONE ? CLOCK_NEVER : clock_now_ms() + timeout;
}

static void
begin(struct sandbox *sandbox, int present, struct message_fds *received)
{
	int fds[NOTICE_FD_COUNT];

	message_fds_unpack(received, present, fds, NOTICE_FD_COUNT);
	memcpy(sandbox->run.fds, fds, sizeof(sandbox->run.fds));
	sandbox->started = true;
	if (sandbox->runtime->boots && sandbox->cause == STOP_NONE)
		sandbox->deadline = deadline_after(sandbox->plan->limits[LIMIT_TIMEOUT]);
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

static void
keep_time(struct sandbox *sandbox)
{
	uint64_t now = clock_now_ms();

	if (now >= sandbox->watch_at) {
		sandbox->watch_at = watch_step(sandbox->watch, &sandbox->report);
		stop(sandbox, verdict_cause_of(sandbox->report.exceeded));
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
}

static enum run_event
sandbox_step(struct run *run)
{
	struct sandbox *sandbox = (struct sandbox *)run;
	enum run_event event = RUN_QUIET;
	struct epoll_event ready[3];
	int count = epoll_wait(run->fd, ready, COUNT_OF(ready), 0);
	bool init_gone = false;

	for (int i = 0; i < count; i++) {
		int fd = ready[i].data.fd;

		if (fd == sandbox->spawned.pidfd) {
			init_gone = true;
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

static void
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
	if (ending->kind == NOTICE_EXITED || ending->kind == NOTICE_TIMED_OUT)
		verdict.status = ending->value;

	if ((ending->kind == NOTICE_FAILED || ending->kind == NOTICE_REFUSED) &&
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

/* A stage that fails before the command's turn is an error, which another way in may not have. */
static int
await_walls(struct sandbox *sandbox)
{
	struct run *run = &sandbox->run;

	do
		poll(&(struct pollfd){ .fd = run->fd, .events = POLLIN }, 1,
		     clock_timeout(run->wake_at));
	while (sandbox_step(run) != RUN_ENDED && !sandbox->started &&
	       !(sandbox->ahead && sandbox->greeted));
	if (sandbox->ending.kind == NOTICE_REFUSED && sandbox->cause == STOP_NONE &&
	    !(sandbox->started && sandbox->plan->custom))
		return error_set(sandbox->ending.value, "%s", sandbox->ending.text);
	if (sandbox->runtime->boots && !sandbox->started && sandbox->cause == STOP_TIMEOUT)
		return error_set(-ETIMEDOUT, "%s did not start in %d s. See `osaboxctl doctor`.",
				 plan_engine_names[sandbox->plan->engine], BOOT_PATIENCE_MS / 1000);
	run->wake_at = 0;
	return 0;
}

static int
start(struct setup *setup, struct run **run)
{
	struct sandbox *sandbox = must(malloc(sizeof(*sandbox)));
	const struct runtime *runtime =
		setup->plan->custom ? &custom_runtime : runtimes[setup->plan->engine];
	int status;

	if (setup->heritage.ahead &&
	    (setup->plan->engine != PLAN_ENGINE_NATIVE || setup->plan->custom)) {
		free(sandbox);
		return error_set(-EINVAL, "only a native sandbox is built ahead.");
	}
	if (!runtime->boots && !setup->heritage.ahead)
		setup_start_clock(setup);
	*sandbox = (struct sandbox){
		.run = run_initial(&direct_engine),
		.plan = setup->plan,
		.runtime = runtime,
		.spawned.pidfd = -1,
		.channel = -1,
		.began_at = clock_now_ms(),
		.deadline = runtime->boots ? deadline_after(BOOT_PATIENCE_MS) : setup->deadline,
		.watch_at = CLOCK_NEVER,
		.kill_at = CLOCK_NEVER,
	};
	sandbox->run.wake_at = sandbox->deadline;
	sandbox->run.offer.via = LAUNCHER_VIA_DIRECT;
	sandbox->run.offer.watched = LIMIT_BIT(LIMIT_TIMEOUT);
	memcpy(sandbox->run.offer.limits, setup->plan->limits, sizeof(setup->plan->limits));
	if (runtime->allow)
		runtime->allow(setup->held);
	sandbox->setup = *setup;
	status = launch(sandbox, &sandbox->setup) ?: await_walls(sandbox);
	if (status < 0)
		sandbox_free(&sandbox->run);
	else
		*run = &sandbox->run;
	return status;
}

static int
sandbox_start(const struct plan *plan, const struct heritage *heritage, struct run **run)
{
	struct setup setup = setup_initial(plan);

	setup.heritage = *heritage;
	setup.host_uid = geteuid();
	setup.host_gid = getegid();
	return start(&setup, run);
}

int
native_start_within(const struct plan *plan, const struct heritage *heritage, uid_t host_uid,
		    struct run **run)
{
	struct setup setup = setup_initial(plan);

	setup.heritage = *heritage;
	setup.host_uid = host_uid;
	setup.within = true;
	setup.inherits_limits = false;
	return start(&setup, run);
}

static int
sandbox_resume(struct run *run, const struct plan *plan, const struct heritage *heritage)
{
	struct sandbox *sandbox = (struct sandbox *)run;
	struct setup *setup = &sandbox->setup;

	if (!sandbox->ahead || sandbox_step(run) == RUN_ENDED || !ahead_fits(sandbox->ahead, plan))
		return error_set(-ESTALE, "the sandbox that was built ahead does not fit.");
	sandbox->plan = setup->plan = plan;
	setup->heritage = *heritage;
	if (inner_send_setup(sandbox->channel, setup, 0) < 0)
		return -ESTALE;
	ahead_free(TAKE(sandbox->ahead));
	memcpy(setup->held, plan->limits, sizeof(setup->held));
	sandbox->began_at = clock_now_ms();
	run->wake_at = sandbox->deadline = deadline_after(plan->limits[LIMIT_TIMEOUT]);
	TRY(watch_create(plan->workdir, setup->held, setup->has_cgroup, &sandbox->watch));
	tell_init(sandbox, (struct order){ ORDER_THAW, 0 });
	return await_walls(sandbox);
}

const struct engine direct_engine = { sandbox_start, sandbox_resume, sandbox_step,
				      sandbox_order, sandbox_finish, sandbox_free };
