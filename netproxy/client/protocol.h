/*
 * The channel between a run's supervisor (`osabox`) and its osabox-proxy, in the framing of
 * base/channel.h. The proxy has it as descriptor 3. The user's proxy is the supervisor's child. A
 * run with system secrets connects to `osabox-proxy --system`, at place_socket() with a suffix.
 *
 *                  the user's proxy    the system's proxy
 *   supervisor     PLAN                GREETING
 *   proxy                              TERMS
 *   supervisor     SOCKETS             SOCKETS
 *   proxy          READY               READY
 *
 * The proxy then serves until the channel ends. It logs the requests that were still open, reports
 * them, and exits. It writes the audit lines itself: the supervisor only counts, and tells its
 * caller of denials.
 */
#pragma once

#include "base/channel.h"
#include "netproxy/tls/files.h"
#include "plan/plan.h"

#define PROXY_CHANNEL_FD 3
#define PROXY_SYSTEM_SUFFIX ".proxy"
#define PROXY_ANSWER_MS 30000   /* a call with no answer by then is refused */
#define PROXY_MESSAGE_MAX 65536 /* of any message but PROXY_PLAN */

/* In the order of enum sandbox_fd. */
enum proxy_socket {
	PROXY_SOCKET_PORT, /* these two listen, and speak proxy HTTP */
	PROXY_SOCKET_UNIX,
	PROXY_SOCKET_HTTPS,    /* listens, and gets a ClientHello at once */
	PROXY_SOCKET_RESOLVER, /* gets DNS queries */
	PROXY_SOCKET_PORTS, /* a channel that holds a socket for each of the plan's ports; or -1 */
	PROXY_SOCKET_COUNT,
};

/* After the sockets comes the file of the session's marks, or -1 if the plan has no sources. */
#define PROXY_MARKS_SLOT PROXY_SOCKET_COUNT

enum proxy_request {
	PROXY_GREETING, /* `plan`, of which only the agent, the trust and the session travel */
	PROXY_SOCKETS,  /* `plan`, of which the ports and the sources travel; the slots above */
	/*
	 * `text`, in JSON. To an approval: {"id", "allow", "reason"}. To a call: "id" and one of
	 * "result", "error" (the function's message) and "reason" (why it was not called).
	 */
	PROXY_ANSWER,
	PROXY_PLAN, /* `plan`. The system's proxy does not take it */
};

/* The last three have a JSON object as their `text`. */
enum proxy_report {
	PROXY_TERMS,  /* `text`: its authority in PEM. `plan`: what the system's policy gives */
	PROXY_READY,  /* it has its secrets and budgets, and is confined */
	PROXY_FAILED, /* `text`: why it cannot serve, or no longer in full */
	/*
	 * A request has ended or was refused: the fields of its audit line, the `message` that a
	 * denial or failure sent, and `advice` if the origin answered a placeholder and not a key.
	 * If the run was asked about it, `question` has that id.
	 */
	PROXY_REQUEST,
	/*
	 * May it be forwarded? {"id", "method", "host", "port", "path", "url", "grant", "body",
	 * "body_length", "body_truncated", "reason"}. One for a person has "person" too.
	 */
	PROXY_APPROVAL,
	PROXY_CALL, /* {"id", "name", "arguments", "grant"}: the command invoked a capability */
};

struct proxy_fields {
	const char *text;
	struct sandbox_plan *plan; /* a receiver that expects no plan leaves it NULL */
};

extern const struct protocol to_user_proxy, to_system_proxy, from_proxy;

/* Starts osabox-proxy with one argument or none (NULL), and a channel or none (-1). */
pid_t proxy_spawn(const char *argument, int channel);
