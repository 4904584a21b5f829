/* What happens in a run, as it happens. An event is good only for the length of the call. */
#pragma once

#include <jansson.h>

#include "plan/result.h"

enum event_kind {
	EVENT_REQUEST,  /* a request through the proxy has ended, or was refused */
	EVENT_DENIAL,   /* follows the first refused request for its host and reason */
	EVENT_APPROVAL, /* the proxy asks whether to forward a request */
	EVENT_CALL,     /* the command has invoked a capability */
	EVENT_STOPPED,  /* a signal has stopped the command */
	EVENT_PROGRESS, /* the snapshot before the command is taking long */
	EVENT_WAITING,  /* a request waits for a person; `progress` says so */
	EVENT_LIMIT,    /* the command has met a limit */
};

struct event {
	enum event_kind kind;
	const char *run; /* its id */
	json_t *details; /* of the first four: what osabox-socket(7) shows a gateway */
	union {
		struct {
			uint64_t bytes;
			bool denied;
			struct result_denial denial;
			const char *advice; /* for the result, or "" */
		} request;
		struct {
			enum limit which;
			bool fatal; /* the command was killed for it */
		} limit;
		const char *progress; /* a line for a person */
	};
};

struct event_listener {
	void (*hear)(void *context, const struct event *event); /* may be NULL */
	void *context;
};
