#include "run/session/protocol.h"

#include <netinet/in.h>

#include "plan/wire.h"

#define SESSION_BYTES_MAX (24 << 20)

static void
carry_data(struct wire *wire, void *fields)
{
	wire_data(wire, &((struct session_question *)fields)->data);
}

static void
carry_exec(struct wire *wire, void *fields)
{
	struct session_question *question = fields;
	struct request *request = &question->request;

	wire_strings(wire, &request->argv);
	wire_strings(wire, &request->env);
	wire_strings(wire, &request->passed);
	wire_optional_text(wire, &request->chdir);
	wire_optional_text(wire, &request->limits[LIMIT_TIMEOUT]);
	wire_strings(wire, &request->caller_environment);
	wire_bool(wire, &request->caller_has_terminal);
	wire_bool(wire, &request->why);
	wire_bool(wire, &request->for_model);
	wire_inherited(wire, &question->inherited);
	wire_bool(wire, &question->background);
	wire_bool(wire, &question->answers);
}

static void
carry_control(struct wire *wire, void *fields)
{
	struct session_question *question = fields;

	WIRE_ENUM(wire, &question->control, REQUEST_TYPE_COUNT);
	wire_u32(wire, &question->value, UINT32_MAX);
	if (question->control < REQUEST_SIGNAL)
		wire->status = -EBADMSG;
}

static void
carry_job_control(struct wire *wire, void *fields)
{
	wire_text(wire, &((struct session_question *)fields)->job);
	carry_control(wire, fields);
}

static void
carry_read(struct wire *wire, void *fields)
{
	struct session_question *question = fields;

	wire_text(wire, &question->job);
	wire_u64(wire, &question->after);
	wire_u64(wire, &question->wait_ms);
}

static void
carry_unread(struct wire *wire, void *fields)
{
	wire_text(wire, &((struct session_question *)fields)->job);
	wire_u64(wire, &((struct session_question *)fields)->after);
}

static void
carry_write(struct wire *wire, void *fields)
{
	struct session_question *question = fields;

	wire_text(wire, &question->job);
	wire_data(wire, &question->data);
	wire_bool(wire, &question->close);
}

static void
carry_publish(struct wire *wire, void *fields)
{
	struct session_question *question = fields;

	wire_u32(wire, &question->port, UINT16_MAX);
	wire_u32(wire, &question->host_port, UINT16_MAX);
}

static void
carry_admit(struct wire *wire, void *fields)
{
	wire_text(wire, &((struct session_question *)fields)->socket);
	wire_text(wire, &((struct session_question *)fields)->policy);
}

static const struct message_type asks[ASK_COUNT] = {
	[ASK_DESCRIBE] = { carry_data },
	[ASK_EXEC] = { carry_exec, STREAM_COUNT },
	[ASK_CONTROL] = { carry_control },
	[ASK_ANSWER] = { carry_data },
	[ASK_KEEP_OUTPUT] = { NULL, 2 },
	[ASK_READ] = { carry_read },
	[ASK_UNREAD] = { carry_unread },
	[ASK_WRITE] = { carry_write },
	[ASK_CONTROL_JOB] = { carry_job_control },
	[ASK_PUBLISH] = { carry_publish },
	[ASK_ADMIT] = { carry_admit },
};

static void
carry_done(struct wire *wire, void *fields)
{
	wire_text(wire, &((struct session_answer *)fields)->text);
	wire_data(wire, &((struct session_answer *)fields)->data);
}

static void
carry_refused(struct wire *wire, void *fields)
{
	wire_int(wire, &((struct session_answer *)fields)->code);
	wire_text(wire, &((struct session_answer *)fields)->text);
}

static void
carry_started(struct wire *wire, void *fields)
{
	struct session_answer *answer = fields;
	struct plan_origin *origin = &answer->plan.origin;

	wire_text(wire, &answer->text);
	wire_sandbox_plan(wire, &answer->plan);
	wire_text(wire, &origin->policy);
	wire_text(wire, &origin->level);
	FOR_EACH(limit, origin->limits)
		wire_u64(wire, limit);
	wire_egress(wire, &answer->plan);
	wire_optional_text(wire, &answer->plan.image);
	WIRE_ENUM(wire, &answer->enforced_by, ENFORCER_COUNT);
	wire_u64(wire, &answer->timeout_ms);
	wire_bool(wire, &answer->why);
	wire_bool(wire, &answer->for_model);
}

static void
carry_event(struct wire *wire, void *fields)
{
	struct session_answer *answer = fields;
	struct event *event = &answer->event;

	WIRE_ENUM(wire, &event->kind, EVENT_LIMIT);
	wire_text(wire, &answer->text);
	if (event->kind == EVENT_PROGRESS || event->kind == EVENT_WAITING)
		wire_text(wire, &event->progress);
	if (event->kind != EVENT_REQUEST)
		return;
	wire_u64(wire, &event->request.bytes);
	wire_bool(wire, &event->request.denied);
	wire_text(wire, &event->request.denial.host);
	wire_text(wire, &event->request.denial.kind);
	wire_text(wire, &event->request.denial.reason);
	wire_text(wire, &event->request.advice);
}

static void
carry_ended(struct wire *wire, void *fields)
{
	wire_ending(wire, &((struct session_answer *)fields)->ending);
	wire_guard_news(wire, &((struct session_answer *)fields)->news);
	wire_marks(wire, &((struct session_answer *)fields)->marks);
}

static const struct message_type replies[REPLY_COUNT] = {
	[REPLY_DONE] = { carry_done },          [REPLY_REFUSED] = { carry_refused },
	[REPLY_STARTED] = { carry_started, 1 }, [REPLY_EVENT] = { carry_event },
	[REPLY_ENDED] = { carry_ended },
};

const struct protocol session_asks = PROTOCOL(asks, SESSION_BYTES_MAX);
const struct protocol session_replies = PROTOCOL(replies, SESSION_BYTES_MAX);
