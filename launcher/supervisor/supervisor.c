#include "launcher/supervisor/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"
#include "base/text.h"
#include "launcher/engines/engine.h"
#include "launcher/init/stages.h"
#include "launcher/supervisor/spare.h"
#include "launcher/watch/covers.h"
#include "launcher/watch/watch.h"

/* How long init gets to end the run, and so keep its CPU time on the books, before it is killed. */
#define INIT_GRACE_MS 250

/* For so long before its deadline, a run is checked for being stuck at its memory limit. */
#define MEMORY_LOOK_LEAD_MS 1000

#define MEMORY_TRIES 8      /* jobs that are ended in a row, to get under the limit */
#define MEMORY_CALM_MS 1000 /* under the limit, after which they are counted anew */

/* After a job has been killed for memory, the watch gives the kernel this long to free it. */
#define MEMORY_SETTLE_MS 100

struct supervisor {
	struct sandbox sandbox;
	const struct engine *engine;
	struct setup setup;
	struct spawned spawned;
	struct spare *spare; /* until it is completed */
	struct cgroup_run *cgroup;
	struct cgroup_usage counted; /* of a kept sandbox, when it was last asked */
	pid_t sweeper;               /* removes its cgroup if this process is killed; or 0 */
	struct watch *watch;
	struct watch_report seen;
	struct covers *covers;
	const char *uncovered; /* a protected path that the host has replaced */
	unsigned jobs_ended;   /* in a row, for memory */
	bool memory_was_full;  /* just before the deadline */
	uint64_t began_at, deadline, watch_at, kill_at;
	uint64_t settled_at; /* the memory of a job that was killed for it is free by then */

	struct message incoming;
	uint32_t heard; /* a bit for each type of report that has come */
	int refusal;
	bool init_gone;
	enum end_cause cause; /* for which we have ended the command */
};

static bool
has_heard(const struct supervisor *supervisor, enum report_type type)
{
	return supervisor->heard >> type & 1;
}

/* Init reports its ending only when it is the last process left. */
static bool
has_ended(const struct supervisor *supervisor)
{
	return supervisor->init_gone || has_heard(supervisor, REPORT_REFUSED) ||
	       has_heard(supervisor, REPORT_ENDED);
}

static void
tell_init(const struct supervisor *supervisor, enum request_type type, uint32_t value)
{
	if (supervisor->engine->control)
		supervisor->engine->control(&supervisor->spawned, type, value);
	else
		request_control(supervisor->spawned.channel, type, value);
}

static void
kill_init(const struct supervisor *supervisor)
{
	if (supervisor->spawned.pidfd >= 0)
		pidfd_send_signal(supervisor->spawned.pidfd, SIGKILL, NULL, 0);
}

/* The first cause counts. Init is never killed at rung 0, where only it can end the rest. */
static void
stop(struct supervisor *supervisor, enum end_cause cause)
{
	if (supervisor->cause != END_BY_ITSELF || cause == END_BY_ITSELF || has_ended(supervisor))
		return;
	supervisor->cause = cause;
	supervisor->deadline = supervisor->watch_at = CLOCK_NEVER;
	if (setup_is_isolated(&supervisor->setup))
		supervisor->sandbox.wake_at = supervisor->kill_at = clock_deadline(INIT_GRACE_MS);
	tell_init(supervisor, REQUEST_CANCEL, 0);
}

/*
 * Where the kernel keeps the limit on tasks, a count a little above it only shows how fast they
 * change. Twice the limit shows that it does not, as for a root whose uid is mapped to another.
 */
static enum end_cause
cause_of(const struct supervisor *supervisor)
{
	uint32_t exceeded = supervisor->seen.exceeded;

	if (exceeded & LIMIT_BIT(LIMIT_MEMORY))
		return END_MEMORY;
	if (exceeded & LIMIT_BIT(LIMIT_WORK_SIZE))
		return END_WORK_SIZE;
	if (!(supervisor->sandbox.enforcement.watched & LIMIT_BIT(LIMIT_TASKS)) &&
	    supervisor->seen.most_tasks / 2 < supervisor->setup.held[LIMIT_TASKS])
		return END_BY_ITSELF;
	return exceeded & LIMIT_BIT(LIMIT_TASKS) ? END_TASKS : END_BY_ITSELF;
}

static void
check_covers(struct supervisor *supervisor)
{
	const char *replaced = covers_check(supervisor->covers);

	if (!replaced)
		return;
	supervisor->uncovered = replaced;
	stop(supervisor, END_ERROR);
}

static void
begin_watch(struct supervisor *supervisor)
{
	int *fds = supervisor->sandbox.fds;

	if (!supervisor->watch)
		return;
	watch_begin(supervisor->watch, &(struct watch_view){
					       .proc = fd_take(&fds[SANDBOX_FD_PROC]),
					       .tmp = fd_take(&fds[SANDBOX_FD_TMP]),
					       .shm = fd_take(&fds[SANDBOX_FD_SHM]),
					       .segments = fd_take(&fds[SANDBOX_FD_SEGMENTS]),
					       .memory = fd_take(&fds[SANDBOX_FD_MEMORY]),
				       });
	supervisor->watch_at = 0;
}

static void
wake_watch(struct supervisor *supervisor)
{
	uint64_t due = supervisor->watch ? watch_wake(supervisor->watch) : CLOCK_NEVER;

	if (supervisor->watch_at == CLOCK_NEVER)
		return;
	supervisor->watch_at = MAX(due, supervisor->settled_at);
	supervisor->sandbox.wake_at = MIN(supervisor->sandbox.wake_at, supervisor->watch_at);
}

/* Returns the type of one report, or a negative errno if there was none. */
static int
hear_init(struct supervisor *supervisor)
{
	struct sandbox *sandbox = &supervisor->sandbox;
	struct message *message = &supervisor->incoming;
	struct report_fields report = { 0 };
	int channel = supervisor->spawned.channel;
	int type = channel_receive(channel, &launcher_reports, message, &report, 0);

	if (type == -EAGAIN)
		return type;
	if (type < 0) {
		epoll_ctl(sandbox->fd, EPOLL_CTL_DEL, channel, NULL);
	} else {
		type = (int)message->type;
		supervisor->heard |= 1U << type;
		sandbox_take_fds(sandbox, message);
	}
	if (type == REPORT_READY)
		memcpy(sandbox->enforcement.namespaces, report.enforcement.namespaces,
		       sizeof(report.enforcement.namespaces));
	if (type == REPORT_ENDED)
		sandbox->ending = report.ending;
	if (type == REPORT_REFUSED) {
		supervisor->refusal = error_set(report.code, "%s", report.ending.text);
		ending_fail(&sandbox->ending, EXIT_REFUSED);
	}
	message_free(message);
	return type;
}

/* Returns when to look again. Init keeps the deadline too, so a look just then is too late. */
static uint64_t
look_at_memory(struct supervisor *supervisor, uint64_t now)
{
	if (!supervisor->cgroup || supervisor->deadline == CLOCK_NEVER)
		return CLOCK_NEVER;
	if (now + MEMORY_LOOK_LEAD_MS < supervisor->deadline)
		return supervisor->deadline - MEMORY_LOOK_LEAD_MS;
	supervisor->memory_was_full |= cgroup_memory_is_full(supervisor->cgroup);
	return now + MEMORY_LOOK_LEAD_MS / 4;
}

/* Shared memory can outlive every job. If ending jobs does not help, the sandbox has to go. */
static void
end_largest_job(struct supervisor *supervisor, uint64_t now)
{
	if (now > supervisor->settled_at + MEMORY_CALM_MS)
		supervisor->jobs_ended = 0;
	if (++supervisor->jobs_ended > MEMORY_TRIES)
		return;
	tell_init(supervisor, REQUEST_END_LARGEST, 0);
	watch_forget(supervisor->watch, LIMIT_BIT(LIMIT_MEMORY), &supervisor->seen);
	supervisor->watch_at = supervisor->settled_at = now + MEMORY_SETTLE_MS;
}

static void
keep_time(struct supervisor *supervisor)
{
	uint64_t now = clock_now_ms(), memory_at;

	if (now >= supervisor->watch_at) {
		supervisor->watch_at = watch_step(supervisor->watch, &supervisor->seen);
		if (supervisor->setup.plan->kept &&
		    (supervisor->seen.exceeded & LIMIT_BIT(LIMIT_MEMORY)))
			end_largest_job(supervisor, now);
		stop(supervisor, cause_of(supervisor));
	}
	if (now >= supervisor->deadline)
		stop(supervisor, END_TIMEOUT);
	if (now >= supervisor->kill_at) {
		kill_init(supervisor);
		supervisor->kill_at = CLOCK_NEVER;
	}
	memory_at = look_at_memory(supervisor, now);
	supervisor->sandbox.wake_at = MIN(MIN(supervisor->watch_at, memory_at),
					  MIN(supervisor->deadline, supervisor->kill_at));
}

/* Does what is due, and hears one report at most. Returns its type, or a negative errno. */
static int
advance(struct supervisor *supervisor)
{
	struct epoll_event ready[5];
	int count = epoll_wait(supervisor->sandbox.fd, ready, COUNT_OF(ready), 0);
	int type = count > 0 ? hear_init(supervisor) : -EAGAIN;

	for (int i = 0; i < count; i++) {
		int fd = ready[i].data.fd;

		if (fd == supervisor->spawned.pidfd) {
			supervisor->init_gone = type < 0; /* its last reports come first */
		} else if (fd == covers_fd(supervisor->covers)) {
			check_covers(supervisor);
		} else if (supervisor->watch && fd == watch_fd(supervisor->watch)) {
			wake_watch(supervisor);
		} else if (fd != supervisor->spawned.channel) {
			epoll_ctl(supervisor->sandbox.fd, EPOLL_CTL_DEL, fd, NULL);
			if (!supervisor->setup.plan->kept)
				stop(supervisor, END_MEMORY);
		}
	}
	if (!has_ended(supervisor))
		keep_time(supervisor);
	return type;
}

/* A stage that fails before the command's turn is an error, which another way in may not have. */
static int
await_report(struct supervisor *supervisor, enum report_type type)
{
	struct sandbox *sandbox = &supervisor->sandbox;

	while (!has_heard(supervisor, type) && !has_ended(supervisor)) {
		fd_await(sandbox->fd, POLLIN, MIN(sandbox->wake_at, supervisor->deadline));
		advance(supervisor);
	}
	sandbox->wake_at = 0;
	if (supervisor->refusal && supervisor->cause == END_BY_ITSELF)
		return error_set(supervisor->refusal, "%s", sandbox->ending.text);
	return 0;
}

/* Asks the kernel and the watch what the run used, and which limits it met. */
static void
add_usage(struct supervisor *supervisor, struct ending *ending)
{
	uint64_t tasks = supervisor->setup.plan->limits[LIMIT_TASKS];
	bool counts_forks = supervisor->cgroup && !supervisor->engine->has_own_kernel;
	struct cgroup_usage usage = { 0 };

	ending->wall_ms = clock_now_ms() - supervisor->began_at;
	if (supervisor->watch)
		watch_finish(supervisor->watch, &supervisor->seen);
	if (supervisor->cgroup)
		cgroup_read(supervisor->cgroup, &usage);
	if (usage.cpu_ms)
		ending->cpu_ms = usage.cpu_ms;
	ending->peak_memory = usage.peak_memory
				      ? usage.peak_memory
				      : MAX(supervisor->seen.peak_memory, ending->peak_memory);
	ending->reached |= supervisor->seen.reached;
	/* Under an rlimit a refused fork leaves no trace, but ending with every task in use does.
	 */
	if (usage.tasks_refused ||
	    (!counts_forks && ending->survivors > 0 && ending->survivors + 1 >= tasks))
		ending->reached |= LIMIT_BIT(LIMIT_TASKS);
	if (usage.out_of_memory && !supervisor->setup.plan->kept)
		supervisor->cause = END_MEMORY;
	if (supervisor->cause == END_BY_ITSELF)
		supervisor->cause = cause_of(supervisor);
}

/* An init ends without a report if it is killed or cancelled early, or has become the command. */
static void
read_silence(struct supervisor *supervisor, struct ending *ending)
{
	struct spawned *spawned = &supervisor->spawned;

	ending->status = SIGKILL;
	if (supervisor->cause != END_BY_ITSELF || spawned->child != spawned->init)
		return;
	ending->status = program_wait(spawned->child);
	spawned->child = 0;
	if (!WIFSIGNALED(ending->status) && !supervisor->engine->control) {
		error_record(-EIO, "the sandbox's init ended without a report.");
		ending_fail(ending, EXIT_REFUSED);
	}
}

static void
finish(struct supervisor *supervisor, struct ending *ending)
{
	if (!has_heard(supervisor, REPORT_ENDED) && !supervisor->refusal)
		read_silence(supervisor, ending);
	add_usage(supervisor, ending);
	if (supervisor->cause != END_BY_ITSELF)
		ending->cause = supervisor->cause;
	if (ending->cause == END_TIMEOUT && supervisor->memory_was_full)
		ending->reached |= LIMIT_BIT(LIMIT_MEMORY);
	check_covers(supervisor);
	if (supervisor->uncovered) {
		error_record(-ESTALE,
			     "the run was ended: %s was replaced from outside, or can no longer be "
			     "seen. The sandbox cannot protect or hide a new file there, and the "
			     "command may have reached it for a moment. Check it, then run the "
			     "command again.",
			     supervisor->uncovered);
		ending_fail(ending, EXIT_REFUSED);
	}
}

static enum sandbox_state
supervisor_step(struct sandbox *sandbox)
{
	struct supervisor *supervisor = (struct supervisor *)sandbox;

	if (!has_ended(supervisor) && advance(supervisor) == REPORT_STOPPED)
		return SANDBOX_STOPPED;
	if (!has_ended(supervisor))
		return SANDBOX_RUNNING;
	finish(supervisor, &sandbox->ending);
	return SANDBOX_ENDED;
}

static void
supervisor_control(struct sandbox *sandbox, enum request_type type, uint32_t value)
{
	if (type == REQUEST_CANCEL)
		stop((struct supervisor *)sandbox, END_CANCELLED);
	else if (type == REQUEST_WAKE)
		wake_watch((struct supervisor *)sandbox);
	else
		tell_init((struct supervisor *)sandbox, type, value);
}

static uint32_t
supervisor_take_reached(struct sandbox *sandbox)
{
	struct supervisor *supervisor = (struct supervisor *)sandbox;
	struct cgroup_usage before = supervisor->counted, *now = &supervisor->counted;
	uint32_t reached = 0;

	if (supervisor->watch)
		reached = watch_take_reached(supervisor->watch);
	if (supervisor->cgroup)
		cgroup_read(supervisor->cgroup, now);
	return reached | (now->out_of_memory > before.out_of_memory ? LIMIT_BIT(LIMIT_MEMORY) : 0) |
	       (now->tasks_refused > before.tasks_refused ? LIMIT_BIT(LIMIT_TASKS) : 0);
}

static int
supervisor_exec(struct sandbox *sandbox, const struct command_plan *command,
		const struct inherited *inherited)
{
	struct supervisor *supervisor = (struct supervisor *)sandbox;

	supervisor->began_at = clock_now_ms();
	if (supervisor->cause == END_BY_ITSELF) {
		supervisor->deadline = clock_deadline(command->timeout_ms);
		TRY(request_exec(supervisor->spawned.channel, command, inherited));
		begin_watch(supervisor);
	}
	return await_report(supervisor, REPORT_STARTED);
}

static void
supervisor_destroy(struct sandbox *sandbox)
{
	struct supervisor *supervisor = (struct supervisor *)sandbox;
	struct spawned *spawned = &supervisor->spawned;

	if (!spawned->may_linger || !has_heard(supervisor, REPORT_ENDED))
		kill_init(supervisor);
	if (spawned->child > 0 && spawned->child != spawned->init)
		kill(spawned->child, SIGKILL);
	fd_close(&spawned->channel);
	watch_free(supervisor->watch); /* while init ends: this takes /proc and /tmp down */
	sandbox_close_fds(sandbox);
	program_wait(spawned->child);
	cgroup_destroy(supervisor->cgroup);
	if (supervisor->sweeper > 0)
		kill(supervisor->sweeper, SIGKILL);
	program_wait(supervisor->sweeper);
	covers_free(supervisor->covers);
	spare_free(supervisor->spare);
	message_free(&supervisor->incoming);
	fd_close(&spawned->pidfd);
	fd_close(&sandbox->fd);
	free(supervisor);
}

static int
wake_on(const struct supervisor *supervisor, int fd)
{
	if (fd >= 0 && epoll_ctl(supervisor->sandbox.fd, EPOLL_CTL_ADD, fd,
				 &(struct epoll_event){ EPOLLIN, .data.fd = fd }) < 0)
		return error_set(-errno, "cannot wait for the sandbox: %m.");
	return 0;
}

static int
watch_covers(struct supervisor *supervisor, const struct sandbox_plan *plan)
{
	TRY(covers_watch(plan, &supervisor->covers));
	return wake_on(supervisor, covers_fd(supervisor->covers));
}

/* A mount can hang, so building a sandbox has a deadline too. */
static int
await_walls(struct supervisor *supervisor)
{
	struct setup *setup = &supervisor->setup;
	bool boots = supervisor->engine->boots || setup->plan->kept;

	supervisor->deadline =
		clock_deadline(boots ? ENGINE_BOOT_MS : setup->plan->limits[LIMIT_TIMEOUT]);
	if (supervisor->sandbox.enforcement.enforced_by != ENFORCER_NONE) {
		TRY(watch_create(setup->plan, setup->held, setup->has_cgroup,
				 supervisor->spawned.init, &supervisor->watch));
		TRY(wake_on(supervisor, watch_fd(supervisor->watch)));
	}
	TRY(await_report(supervisor, REPORT_READY));
	supervisor->deadline = CLOCK_NEVER;
	if (boots && supervisor->cause == END_TIMEOUT)
		return error_set(-ETIMEDOUT, "%s did not start in %d s. See `osaboxctl doctor`.",
				 plan_engine_names[setup->plan->engine], ENGINE_BOOT_MS / 1000);
	return 0;
}

static int
supervisor_complete(struct sandbox *sandbox, const struct sandbox_plan *plan, const char *roots)
{
	struct supervisor *supervisor = (struct supervisor *)sandbox;
	struct setup *setup = &supervisor->setup;

	if (!supervisor->spare || !spare_fits(supervisor->spare, plan))
		return error_set(-ESTALE, "the spare sandbox does not fit.");
	TRY(watch_covers(supervisor, plan));
	TRY(request_late_mounts(supervisor->spawned.channel, plan, roots));
	/* Init mounts meanwhile, and has no command yet. */
	if (!spare_is_fresh(supervisor->spare))
		return error_set(-ESTALE,
				 "the host has changed since the spare sandbox was built.");
	spare_free(TAKE(supervisor->spare));
	setup->plan = plan;
	memcpy(setup->held, plan->limits, sizeof(setup->held));
	TRY(await_walls(supervisor));
	if (!has_heard(supervisor, REPORT_READY) && supervisor->cause == END_BY_ITSELF)
		return error_set(-ESTALE, "the spare sandbox has ended.");
	return 0;
}

static int
choose_enforcer(struct supervisor *supervisor, struct setup *setup)
{
	struct enforcement *enforcement = &supervisor->sandbox.enforcement;
	const uint64_t *limits = setup->held;
	const struct cgroup_limits wanted = {
		.memory = limits[LIMIT_MEMORY],
		.cpus = limits[LIMIT_CPUS],
		.tasks = limits[LIMIT_TASKS] + (limits[LIMIT_TASKS] != LIMIT_NONE), /* init */
		.survives = setup->plan->kept,
	};
	int version = cgroup_create(&wanted, &supervisor->cgroup);

	enforcement->watched |= LIMIT_BIT(LIMIT_WORK_SIZE);
	enforcement->landlock = supervisor->engine->has_own_kernel ? 0 : landlock_version();
	if (version != -ENOTSUP) {
		enforcement->enforced_by = version == 2 ? ENFORCER_CGROUP2 : ENFORCER_CGROUP1;
		setup->has_cgroup = true;
		return MIN(version, 0);
	}
	if (setup->plan->require_cgroup)
		return error_set(version,
				 "the policy says require_cgroup = yes, and there is none: %s",
				 error_text());
	enforcement->enforced_by = ENFORCER_RLIMIT;
	text_copy(enforcement->no_cgroup, sizeof(enforcement->no_cgroup), error_text());
	setup->warning = enforcement->no_cgroup;
	rlimits_describe(setup, enforcement);
	return 0;
}

static int
spawn_init(struct supervisor *supervisor, struct setup *setup)
{
	struct spawned *spawned = &supervisor->spawned;
	int status = channel_pair(&spawned->channel, &setup->channel);

	if (status < 0)
		return error_set(status, "cannot make a channel to the sandbox: %m.");
	status = supervisor->engine->spawn(setup, supervisor->cgroup, spawned);
	fd_close(&setup->channel);
	memcpy(supervisor->sandbox.fds, setup->fds, sizeof(setup->fds));
	supervisor->sandbox.enforcement.init = spawned->init;
	TRY(status);
	TRY(wake_on(supervisor, spawned->channel));
	TRY(wake_on(supervisor, spawned->pidfd));
	return supervisor->cgroup ? wake_on(supervisor, cgroup_alarm(supervisor->cgroup)) : 0;
}

/*
 * The next run removes a cgroup that a killed supervisor has left. After a session none may come.
 * A session that rebuilds its sandbox has ports and streams open, which the sweeper must not keep.
 */
static void
start_sweeper(struct supervisor *supervisor)
{
	AUTO_CLOSE int own = pidfd_open(getpid(), 0);
	int kept[2 + CGROUP_FDS] = { own, supervisor->spawned.pidfd };

	supervisor->sweeper = own < 0 ? 0 : fork();
	if (supervisor->sweeper != 0 || own < 0)
		return;
	cgroup_list_fds(supervisor->cgroup, kept + 2);
	fd_close_others(kept, COUNT_OF(kept));
	fd_await(own, POLLIN, CLOCK_NEVER);
	kill_init(supervisor);
	fd_await(supervisor->spawned.pidfd, POLLIN, CLOCK_NEVER);
	cgroup_destroy(supervisor->cgroup);
	_exit(0);
}

static int
build(struct supervisor *supervisor, struct setup *setup)
{
	const struct engine *engine = supervisor->engine;

	supervisor->sandbox.fd = epoll_create1(EPOLL_CLOEXEC);
	if (engine->allow)
		engine->allow(setup->held);
	if (engine->wants_enforcer ? engine->wants_enforcer(setup->plan) : setup_is_isolated(setup))
		TRY(choose_enforcer(supervisor, setup));
	if (setup->spare && (engine != &native_engine || !setup_is_isolated(setup)))
		return error_set(-EINVAL, "only a native sandbox can be a spare.");
	if (setup->spare)
		supervisor->spare = spare_note(setup->plan);
	else
		TRY(watch_covers(supervisor, setup->plan));
	TRY(spawn_init(supervisor, setup));
	tell_init(supervisor, REQUEST_PROCEED, 0);
	if (setup->plan->kept && supervisor->cgroup)
		start_sweeper(supervisor);
	return setup->spare ? await_report(supervisor, REPORT_WAITING) : await_walls(supervisor);
}

static int
create(struct setup *setup, const struct sandbox_options *options, struct sandbox **sandbox)
{
	static const struct sandbox_methods methods = {
		supervisor_complete, supervisor_exec,         supervisor_step,
		supervisor_control,  supervisor_take_reached, supervisor_destroy,
	};
	static const struct engine *const engines[PLAN_ENGINE_COUNT] = {
		[PLAN_ENGINE_NONE] = &native_engine,
		[PLAN_ENGINE_NATIVE] = &native_engine,
		[PLAN_ENGINE_PODMAN] = &podman_engine,
		[PLAN_ENGINE_GVISOR] = &gvisor_engine,
	};
	struct supervisor *supervisor = must(malloc(sizeof(*supervisor)));
	struct enforcement *enforcement = &supervisor->sandbox.enforcement;
	int status;

	setup->roots = options->roots;
	setup->engine_data = options->engine_data;
	setup->spare = options->spare;
	setup->wants_terminal = options->terminal;
	*supervisor = (struct supervisor){
		.engine = options->engine ? options->engine : engines[setup->plan->engine],
		.setup = *setup,
		.spawned = { .pidfd = -1, .channel = -1 },
		.deadline = CLOCK_NEVER,
		.watch_at = CLOCK_NEVER,
		.kill_at = CLOCK_NEVER,
	};
	sandbox_init(&supervisor->sandbox, &methods);
	enforcement->watched = LIMIT_BIT(LIMIT_TIMEOUT);
	memcpy(enforcement->limits, setup->plan->limits, sizeof(enforcement->limits));
	status = build(supervisor, &supervisor->setup);
	if (status < 0)
		supervisor_destroy(&supervisor->sandbox);
	else
		*sandbox = &supervisor->sandbox;
	return status;
}

int
supervisor_create(const struct sandbox_plan *plan, const struct sandbox_options *options,
		  struct sandbox **sandbox)
{
	struct setup setup = setup_initial(plan);

	setup.host_uid = geteuid();
	setup.host_gid = getegid();
	setup.inherits_limits = true;
	return create(&setup, options, sandbox);
}

int
supervisor_create_within(const struct sandbox_plan *plan, const struct sandbox_options *options,
			 uid_t host_uid, struct sandbox **sandbox)
{
	struct setup setup = setup_initial(plan);

	setup.host_uid = host_uid;
	setup.within = true;
	return create(&setup, options, sandbox);
}
