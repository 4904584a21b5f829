/* Until the walls stand. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "launcher/native/stages.h"
#include "launcher/supervisor/sandbox.h"

static const struct runtime *const runtimes[PLAN_ENGINE_COUNT] = {
	[PLAN_ENGINE_NONE] = &native_runtime,
	[PLAN_ENGINE_NATIVE] = &native_runtime,
	[PLAN_ENGINE_PODMAN] = &podman_runtime,
	[PLAN_ENGINE_GVISOR] = &gvisor_runtime,
};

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
	else
		TRY(covers_watch(sandbox->plan, &sandbox->covers));
	TRY(spawn_init(sandbox, setup));
	if (limited && !sandbox->ahead)
		TRY(watch_create(sandbox->plan->workdir, sandbox->setup.held, setup->has_cgroup,
				 &sandbox->watch));
	sandbox->run.fd = epoll_create1(EPOLL_CLOEXEC);
	TRY(wake_on(sandbox, sandbox->channel));
	TRY(wake_on(sandbox, sandbox->spawned.pidfd));
	TRY(wake_on(sandbox, covers_fd(sandbox->covers)));
	if (sandbox->cgroup)
		TRY(wake_on(sandbox, cgroup_alarm(sandbox->cgroup)));
	if (!sandbox->runtime->order)
		sandbox_tell(sandbox, (struct order){ ORDER_THAW, 0 });
	return 0;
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
				 plan_engine_names[sandbox->plan->engine], RUNTIME_BOOT_MS / 1000);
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
		.deadline = runtime->boots ? clock_deadline(RUNTIME_BOOT_MS) : setup->deadline,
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

static void
sandbox_foresee(struct run *run, const struct plan *draft)
{
	struct sandbox *sandbox = (struct sandbox *)run;

	if (sandbox->ahead)
		ahead_extend(sandbox->ahead, sandbox->channel, draft, false);
}

/* Init is sent the plan first, and mounts while we check. It runs nothing until it has our word. */
static int
sandbox_resume(struct run *run, const struct plan *plan)
{
	struct sandbox *sandbox = (struct sandbox *)run;
	struct setup *setup = &sandbox->setup;

	TRY(covers_watch(plan, &sandbox->covers));
	TRY(wake_on(sandbox, covers_fd(sandbox->covers)));
	if (!sandbox->ahead || !ahead_extend(sandbox->ahead, sandbox->channel, plan, true) ||
	    !ahead_is_fresh(sandbox->ahead))
		return error_set(-ESTALE, "the sandbox that was built ahead does not fit.");
	sandbox->plan = setup->plan = plan;
	sandbox->resumed = true;
	ahead_free(TAKE(sandbox->ahead));
	memcpy(setup->held, plan->limits, sizeof(setup->held));
	sandbox->began_at = clock_now_ms();
	run->wake_at = sandbox->deadline = clock_deadline(plan->limits[LIMIT_TIMEOUT]);
	TRY(watch_create(plan->workdir, setup->held, setup->has_cgroup, &sandbox->watch));
	sandbox_tell(sandbox, (struct order){ ORDER_THAW, 0 });
	TRY(await_walls(sandbox));
	/* It was being killed as the plan came. */
	return !sandbox->started && sandbox->cause == STOP_NONE
		       ? error_set(-ESTALE, "the sandbox that was built ahead has ended.")
		       : 0;
}

const struct engine direct_engine = { sandbox_start, sandbox_foresee, sandbox_resume, sandbox_step,
				      sandbox_order, sandbox_finish,  sandbox_free };
