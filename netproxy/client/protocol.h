/*
 * Between a run's owner (`osabox`) and its osabox-proxy. The owner starts it with no arguments, its
 * own XDG and HOME variables, /dev/null as 0 and 1, and these descriptors. It serves until the
 * channel ends, then logs the requests that were still open, sends their events, and exits.
 *
 * `osabox-proxy --make-authority` only calls tls_make_authority().
 */
#pragma once

enum door_fd {
	DOOR_FD_CHANNEL = 3, /* SOCK_SEQPACKET: one JSON object a packet */
	DOOR_FD_PLAN,        /* a file that holds wire_egress() of the plan */
	/* Listening sockets. Two speak proxy HTTP; the last gets a ClientHello at once. */
	DOOR_FD_PROXY_PORT,
	DOOR_FD_PROXY_SOCKET,
	DOOR_FD_HTTPS_PORT,
	DOOR_FD_END,
};

#define DOOR_PACKET_MAX 65536
#define DOOR_ANSWER_MS 30000
#define DOOR_PLAN_MAX (4 << 20)

/* The authority's certificate in PEM, below the state directory. */
#define DOOR_AUTHORITY "authority/certificate.pem"

/*
 * The proxy sends:
 *
 *   {"event": "ready"}                   it has its secrets and budgets, and is confined
 *   {"event": "failed", "message": M}    it cannot serve, and exits
 *   {"event": "request", ...}            a request has ended or was refused: the fields of its
 *                                        audit line (session, agent, method, host, port, path,
 *                                        grant, address, status, bytes, verdict "allowed" or
 *                                        "denied", reason, secrets, and misused if any were), and
 *                                        for a denial or a failure the `message` that it sent; and
 *                                        `advice` if the origin answered a placeholder, not a key
 *   {"event": "approve", "id": N, "method", "host", "port", "path", "grant"}
 *                                        before a request under `approve = yes` is forwarded.
 *                                        The owner answers {"id": N, "allow": B, "reason": R};
 *                                        no answer in DOOR_ANSWER_MS is a refusal
 *   {"event": "call", "id": N, "name", "arguments", "grant"}
 *                                        the command invoked a capability. The owner answers in the
 *                                        same time, with "id" and one of "result", "error" (the
 *                                        function's message) and "reason" (why it was not called)
 *
 * It writes the audit line itself. The owner only counts, and tells its caller of denials.
 */

/*
 * A run with system secrets calls `osabox-proxy --system` instead, at place_socket() with this
 * suffix. The connection is the channel, and the only descriptor that this proxy starts with.
 *
 *   owner   {"version": V, "agent": A, "trust": T, "session": S}, without the names that it lacks
 *   proxy   {"event": "offer", "authority": PEM}, and then wire_egress() of the plan that it has
 *           derived from the system's policy; or "failed"
 *   owner   one byte, with the three listening sockets
 *
 * From "ready" on, all is as above.
 */
#define DOOR_SYSTEM_SUFFIX ".proxy"
#define DOOR_SYSTEM_VERSION 1
