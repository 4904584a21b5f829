/*
 * Between a session and its clients, which are of the same user. A connection carries one request
 * and its reply, REPLY_DONE or REPLY_REFUSED. Or it carries one command in the foreground:
 *
 *     ASK_EXEC              ──►
 *                           ◄──  REPLY_EVENT ..., for a snapshot that takes long
 *                           ◄──  REPLY_STARTED, or REPLY_REFUSED
 *     ASK_CONTROL, ASK_ANSWER ◄─► REPLY_EVENT ...
 *                           ◄──  REPLY_ENDED
 *     ASK_KEEP_OUTPUT       ──►
 *
 * Such a command is cancelled if its connection ends before it does. A gateway's worker begins each
 * connection with ASK_ADMIT, which gets no reply unless it is refused.
 */
#pragma once

#include "launcher/protocol.h"
#include "plan/event.h"
#include "policy/request/asked.h"
#include "workspace/guard.h"

enum session_ask {
	ASK_DESCRIBE,
	ASK_EXEC, /* with a slot for each stream */
	ASK_CONTROL,
	ASK_ANSWER,
	ASK_KEEP_OUTPUT, /* with two slots, for pipes that the command's children still hold */
	ASK_JOBS,
	ASK_READ,
	ASK_UNREAD, /* SESSION_UNREAD goes back to `after`: what followed reached nobody */
	ASK_WRITE,
	ASK_CONTROL_JOB,
	ASK_PUBLISH,
	ASK_STOP,
	ASK_ADMIT,
	ASK_TIE, /* gets no reply; the session ends when this connection does */
	ASK_COUNT,
};

/*
 * As `after`: from where the last such read of the job stopped. The start of what is unread is
 * kept as well as its end, and the reply has `more` if another read has something to give at once.
 */
#define SESSION_UNREAD UINT64_MAX

/* protocol.c shows which of these each type carries. */
struct session_question {
	/* Of this, only `argv`, `env`, `chdir`, the timeout, and what it says of the caller. */
	struct request request;
	struct inherited inherited;
	bool background; /* its streams are the session's; REPLY_DONE has `job` */
	bool answers;    /* the client answers the proxy's questions */
	const char *job;
	enum request_type control; /* REQUEST_SIGNAL or a later one */
	uint32_t value;
	uint64_t after, wait_ms;
	struct wire_data data; /* to write; an answer, in JSON; or for ASK_DESCRIBE a fingerprint */
	bool close;
	uint32_t port, host_port;
	const char *socket, *policy; /* the paths of a gateway's */
};

enum session_reply {
	REPLY_DONE,
	REPLY_REFUSED,
	REPLY_STARTED, /* with a slot for the master of the command's pty */
	REPLY_EVENT,
	REPLY_ENDED,
	REPLY_COUNT,
};

struct session_answer {
	const char *text; /* JSON; or the reason for a refusal; or the command's id */
	struct wire_data data;
	int code;
	struct sandbox_plan plan; /* as much of it as a result needs */
	enum enforcer enforced_by;
	uint64_t timeout_ms;
	bool why, for_model;
	struct event event; /* with its details in `text` */
	struct ending ending;
	struct guard_news news;
	struct marks marks;
};

extern const struct protocol session_asks, session_replies;
