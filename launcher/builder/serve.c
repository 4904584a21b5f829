/*
 * The builder's end of the launch socket. It has the caller's ids, and capabilities in a user
 * namespace that root owns. The caller is not trusted: it must not come to hold them.
 */
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "launcher/builder/builder.h"
#include "launcher/builder/protocol.h"

/* Only the peer's own id is mapped, and root's is the one that is not mapped to itself. */
static int
find_host_uid(uid_t *uid)
{
	char map[128], *next = map;
	ssize_t length = fd_read_file(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map));
	unsigned long inside, outside;

	if (length < 0)
		return error_set((int)length, "cannot read the builder's uid_map: %m.");
	inside = strtoul(next, &next, 10);
	outside = strtoul(next, &next, 10);
	if (inside != geteuid() || strtoul(next, &next, 10) != 1)
		return error_set(-EPERM, "the builder is not in a namespace of osaboxd's making.");
	*uid = outside;
	return 0;
}

static int
admit(int connection, struct plan *plan, struct heritage *heritage)
{
	struct rlimit files;

	if (plan->uid != geteuid() || plan->gid != getegid())
		return error_set(
			-EPERM,
			"through the helper, a command has its caller's ids and no others.%s",
			plan->custom ? " Leave out --uid and --gid." : "");
	if (!plan->custom)
		return 0;
	TRY(heritage_check_namespaces(heritage, plan->custom->namespaces));
	/* They keep their numbers, however high. The command gets the caller's limit back. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	return protocol_receive_descriptors(connection, &plan->arena, heritage);
}

/* A plan can wait in the socket for longer than its client waits for the answer. */
static int
check_still_wanted(int connection)
{
	if (poll(&(struct pollfd){ .fd = connection, .events = POLLRDHUP }, 1, 0) != 0)
		return error_set(-EPIPE, "the client has given up on this plan.");
	return 0;
}

/* Starts a run, or resumes the one that is there. Returns 1 if the plan is only a model. */
static int
start(int connection, struct frame *frame, struct plan *plan, uid_t host_uid, struct run **run)
{
	struct heritage heritage = { .interrupt = -1 };
	int status;

	TRY(protocol_read_plan(frame, FRAME_PLAN, plan, &heritage));
	status = admit(connection, plan, &heritage) ?: check_still_wanted(connection);
	if (status >= 0)
		status = *run ? direct_engine.resume(*run, plan)
			      : native_start_within(plan, &heritage, host_uid, run);
	FOR_EACH_IN(fd, heritage.received)
		fd_close(fd);
	FOR_EACH(stream, heritage.streams)
		fd_close(stream);
	frame_free(frame);
	return status < 0 ? status : heritage.ahead;
}

static void
announce(int connection, struct run *run)
{
	struct message_fds fds = { 0 };
	struct frame_started started = { 0 };

	started.offer = run->offer;
	started.present = message_fds_pack(&fds, run->fds, RUN_FD_COUNT);
	frame_send(connection, FRAME_STARTED, &started, sizeof(started), &fds);
	FOR_EACH(fd, run->fds)
		fd_close(fd);
}

/* Returns false if the client has gone, or makes no sense. */
static bool
pass_order(int connection, struct run *run)
{
	AUTO_FRAME struct frame frame = { 0 };
	struct order order;

	if (frame_receive(connection, &frame) < 0 ||
	    !frame_is(&frame, FRAME_ORDER, &order, sizeof(order)) || order.kind >= ORDER_KIND_COUNT)
		return false;
	run->engine->order(run, order);
	return true;
}

static void
supervise(int connection, struct run *run)
{
	struct pollfd waits[] = {
		{ .fd = run->fd, .events = POLLIN },
		{ .fd = connection, .events = POLLIN },
	};

	for (enum run_event event; (event = run->engine->step(run)) != RUN_ENDED;) {
		/* A client that is not reading must not hold the watch up. */
		if (event == RUN_STOPPED &&
		    poll(&(struct pollfd){ .fd = connection, .events = POLLOUT }, 1, 0) == 1)
			frame_send(connection, FRAME_STOPPED, NULL, 0, NULL);
		poll(waits, COUNT_OF(waits), clock_timeout(run->wake_at));
		if (waits[1].revents && !pass_order(connection, run)) {
			run->engine->order(run, (struct order){ ORDER_CANCEL, 0 });
			waits[1].fd = -1;
		}
	}
}

static void
foresee(struct frame *frame, struct run *run)
{
	struct heritage unused = { 0 };
	struct plan draft;

	plan_init(&draft);
	message_fds_close(&frame->fds);
	if (protocol_read_plan(frame, FRAME_DRAFT, &draft, &unused) == 0)
		run->engine->foresee(run, &draft);
	plan_free(&draft);
	frame_free(frame);
}

/* A run that was built ahead may wait for any time. */
static int
await_plan(int connection, struct frame *frame, struct run *run)
{
	poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, -1);
	TRY(frame_receive(connection, frame));
	if (frame->kind != FRAME_DRAFT)
		return 0;
	foresee(frame, run);
	return frame_receive(connection, frame);
}

/* From its first frame to its result. */
static int
carry_out(int connection, struct frame *frame, uid_t host_uid, bool *was_custom)
{
	struct result result = { 0 };
	struct run *run = NULL;
	struct plan first, second;
	int status;

	plan_init(&first);
	plan_init(&second);
	status = start(connection, frame, &first, host_uid, &run);
	if (status > 0) {
		announce(connection, run);
		status = await_plan(connection, frame, run)
				 ?: start(connection, frame, &second, host_uid, &run);
	}
	if (status >= 0) {
		announce(connection, run);
		supervise(connection, run);
		run->engine->finish(run, &result);
		frame_send(connection, FRAME_RESULT, &result, sizeof(result), NULL);
	}
	*was_custom = first.custom != NULL;
	launcher_release(run);
	plan_free(&first);
	plan_free(&second);
	return MIN(status, 0);
}

/* An order for the last run may have crossed its result. */
static int
await_another(int connection, struct frame *frame, uint64_t deadline)
{
	do {
		frame_free(frame);
		TRY(frame_receive(connection, frame));
		if (clock_now_ms() > deadline)
			return error_set(-ETIME, "this builder has had its time. Call anew.");
	} while (frame->kind == FRAME_ORDER);
	return 0;
}

int
builder_serve(int connection)
{
	uint64_t deadline = clock_deadline(2 * BUILDER_YOUTH_MS);
	AUTO_FRAME struct frame frame = { 0 };
	bool was_custom = false;
	uid_t host_uid = 0;
	int status;

	prctl(PR_SET_DUMPABLE, 0);
	status = find_host_uid(&host_uid) ?: frame_receive(connection, &frame);
	while (status == 0 && !was_custom) {
		status = carry_out(connection, &frame, host_uid, &was_custom);
		if (status == 0 && !was_custom)
			status = await_another(connection, &frame, deadline);
	}
	if (status < 0)
		frame_send(connection, FRAME_REFUSED, error_text(), strlen(error_text()), NULL);
	return status == -EPIPE ? 0 : status;
}
