#include "launcher/protocol.h"

#include <poll.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/text.h"
#include "plan/wire.h"

#define ALL_LIMITS (LIMIT_BIT(LIMIT_COUNT) - 1)

static void
carry_plan(struct wire *wire, void *fields)
{
	struct request_fields *request = fields;

	wire_sandbox_plan(wire, &request->plan);
	wire_optional_text(wire, &request->roots);
}

static void
carry_create(struct wire *wire, void *fields)
{
	struct request_fields *request = fields;

	carry_plan(wire, request);
	wire_bool(wire, &request->spare);
	wire_bool(wire, &request->has_engine_data);
}

static void
carry_setup(struct wire *wire, void *fields)
{
	struct request_fields *request = fields;

	wire_sandbox_plan(wire, &request->plan);
	wire_optional_text(wire, &request->plan.seccomp);
	wire_bool(wire, &request->has_cgroup);
	wire_optional_text(wire, &request->warning);
	wire_u32(wire, &request->host_uid, UINT32_MAX);
}

static void
carry_exec(struct wire *wire, void *fields)
{
	struct request_fields *request = fields;

	wire_command_plan(wire, &request->command);
	wire_inherited(wire, &request->inherited);
}

static void
carry_value(struct wire *wire, void *fields)
{
	wire_u32(wire, &((struct request_fields *)fields)->value, UINT32_MAX);
}

static const struct message_type requests[REQUEST_TYPE_COUNT] = {
	[REQUEST_CREATE] = { carry_create },
	[REQUEST_SETUP] = { carry_setup, 1 },
	[REQUEST_LATE_MOUNTS] = { carry_plan },
	[REQUEST_EXEC] = { carry_exec, STREAM_COUNT },
	[REQUEST_START_JOB] = { carry_value, 1 },
	[REQUEST_END_JOB] = { carry_value },
	[REQUEST_CONNECT] = { carry_value, 1 },
	[REQUEST_RESIZE] = { carry_value },
	[REQUEST_SIGNAL] = { carry_value },
	[REQUEST_SIGNAL_GROUP] = { carry_value },
	[REQUEST_SIGNAL_FOREGROUND] = { carry_value },
};

static void
carry_ready(struct wire *wire, void *fields)
{
	struct enforcement *enforcement = &((struct report_fields *)fields)->enforcement;

	WIRE_ENUM(wire, &enforcement->enforced_by, ENFORCER_COUNT);
	wire_u32(wire, &enforcement->watched, ALL_LIMITS);
	wire_u32(wire, &enforcement->landlock, UINT32_MAX);
	wire_int(wire, &enforcement->init);
	FOR_EACH(limit, enforcement->limits)
		wire_u64(wire, limit);
	FOR_EACH(inode, enforcement->namespaces)
		wire_u64(wire, inode);
	wire_text_in_place(wire, enforcement->no_cgroup, sizeof(enforcement->no_cgroup));
}

static void
carry_refusal(struct wire *wire, void *fields)
{
	struct report_fields *report = fields;

	wire_int(wire, &report->code);
	wire_text_in_place(wire, report->ending.text, sizeof(report->ending.text));
}

void
wire_ending(struct wire *wire, struct ending *ending)
{
	WIRE_ENUM(wire, &ending->cause, END_CAUSE_COUNT);
	wire_int(wire, &ending->status);
	wire_u32(wire, &ending->reached, ALL_LIMITS);
	wire_u32(wire, &ending->survivors, UINT32_MAX);
	wire_u64(wire, &ending->wall_ms);
	wire_u64(wire, &ending->cpu_ms);
	wire_u64(wire, &ending->peak_memory);
	wire_text_in_place(wire, ending->text, sizeof(ending->text));
	wire_findings(wire, &ending->findings);
}

static void
carry_ending(struct wire *wire, void *fields)
{
	wire_ending(wire, &((struct report_fields *)fields)->ending);
}

static const struct message_type reports[REPORT_TYPE_COUNT] = {
	[REPORT_READY] = { carry_ready, SANDBOX_FD_COUNT },
	[REPORT_STARTED] = { NULL, 1 },
	[REPORT_REFUSED] = { carry_refusal },
	[REPORT_ENDED] = { carry_ending },
	[REPORT_REACHED] = { carry_ending },
};

const struct protocol launcher_requests = PROTOCOL(requests, LAUNCHER_BYTES_MAX);
const struct protocol launcher_reports = PROTOCOL(reports, sizeof(struct report_fields));

void
ending_fail(struct ending *ending, int exit_status)
{
	ending->cause = END_ERROR;
	ending->status = W_EXITCODE(exit_status, 0);
	text_copy(ending->text, sizeof(ending->text), error_text());
}

/* If the peer has gone, its last report says why. */
static int
send_request(int channel, enum request_type type, const struct request_fields *fields)
{
	int status =
		channel_send(channel, &launcher_requests, type, fields, fields->inherited.streams);

	if (status == -EMSGSIZE)
		return error_set(status,
				 "the command, its environment or its mounts are too much for the "
				 "sandbox, which takes %d bytes. Shorten them.",
				 LAUNCHER_BYTES_MAX);
	if (status < 0 && status != -EPIPE && status != -ECONNRESET)
		return error_set(status, "cannot reach the sandbox: %m.");
	return 0;
}

int
request_exec(int channel, const struct command_plan *command, const struct inherited *inherited)
{
	return send_request(
		channel, REQUEST_EXEC,
		&(struct request_fields){ .command = *command, .inherited = *inherited });
}

int
request_late_mounts(int channel, const struct sandbox_plan *plan, const char *roots)
{
	return send_request(channel, REQUEST_LATE_MOUNTS,
			    &(struct request_fields){ .plan = *plan, .roots = roots });
}

int
request_with_fd(int channel, enum request_type type, uint32_t value, int fd)
{
	if (!fd_await(channel, POLLOUT, 0))
		return -EAGAIN;
	return channel_send(channel, &launcher_requests, type,
			    &(struct request_fields){ .value = value }, &fd);
}

void
request_control(int channel, enum request_type type, uint32_t value)
{
	channel_send(channel, &launcher_requests, type, &(struct request_fields){ .value = value },
		     NULL);
}

void
report_refusal(int channel, int code)
{
	struct report_fields report = { .code = code };

	ending_fail(&report.ending, EXIT_REFUSED);
	channel_send(channel, &launcher_reports, REPORT_REFUSED, &report, NULL);
}

void
report_ending(int channel, const struct ending *ending)
{
	channel_send(channel, &launcher_reports, REPORT_ENDED,
		     &(struct report_fields){ .ending = *ending }, NULL);
}
