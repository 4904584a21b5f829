/*
 * What differs in the system's proxy. Its caller may be any user of the host, and is believed in
 * nothing but the names that it gives. See netproxy/client/protocol.h.
 */
#include <poll.h>
#include <pwd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/path.h"
#include "base/places.h"
#include "base/socket.h"
#include "netproxy/client/protocol.h"
#include "netproxy/server/connection.h"
#include "netproxy/tls/tls.h"
#include "plan/wire.h"
#include "policy/request/request.h"

#define GREETING_MS 5000
#define GREETING_MAX 1024
#define LISTENERS_MS 120000 /* the caller builds its sandbox meanwhile */
#define RUNS_A_USER 128
#define SEATS "seats"

#define AUTO_FDS __attribute__((cleanup(message_fds_close)))

static int
socket_option(int fd, int name)
{
	int value;

	return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) }) ? -1 : value;
}

static int
identify_caller(void)
{
	struct ucred peer;

	if (socket_option(DOOR_FD_CHANNEL, SO_TYPE) != SOCK_SEQPACKET ||
	    socket_option(DOOR_FD_CHANNEL, SO_ACCEPTCONN) != 0 ||
	    socket_peer(DOOR_FD_CHANNEL, &peer) < 0 || peer.uid == (uid_t)-1)
		return error_set(-ENOTSOCK,
				 "`osabox-proxy --system` was given no connection. It is "
				 "started by osabox-proxy.socket: see osabox-proxy(8).");
	server.user = peer.uid;
	return 0;
}

static int
open_directory(const char *path)
{
	int fd = path_make_directory(path, 0700);

	if (fd < 0)
		return error_set(fd,
				 "the system's proxy cannot use %s: %m. Ask an admin to give it to "
				 "the user " PLACE_SYSTEM_ACCOUNT ".",
				 path);
	return fd;
}

/*
 * So that one user cannot take all of the service's processes. A seat is a lock on one byte of an
 * empty file, which stays open: the kernel frees it however this process ends.
 */
static int
take_seat(void)
{
	int fd = fd_open(server.state, SEATS, O_RDWR | O_CREAT, 0600, RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return error_set(fd, "cannot open " PLACE_SYSTEM_PROXY "/" SEATS
				     ": %m. Ask an admin to check its owner.");
	for (off_t seat = 0; seat < RUNS_A_USER; seat++) {
		struct flock byte = { .l_type = F_WRLCK,
				      .l_start = (off_t)server.user * RUNS_A_USER + seat,
				      .l_len = 1 };

		if (fcntl(fd, F_OFD_SETLK, &byte) == 0)
			return 0;
	}
	close(fd);
	return error_set(-EUSERS,
			 "you have %d runs with system secrets, which is the limit. Let some end.",
			 RUNS_A_USER);
}

static ssize_t
receive(void *packet, size_t size, struct message_fds *fds, int patience_ms)
{
	if (poll(&(struct pollfd){ .fd = DOOR_FD_CHANNEL, .events = POLLIN }, 1, patience_ms) <= 0)
		return -ETIMEDOUT;
	return message_receive(DOOR_FD_CHANNEL, packet, size, fds, MSG_DONTWAIT);
}

static int
read_greeting(struct arena *arena, struct request *request)
{
	char packet[GREETING_MAX];
	ssize_t length = receive(packet, sizeof(packet), NULL, GREETING_MS);
	AUTO_JSON json_t *greeting =
		length > 0 ? json_loadb(packet, length, JSON_REJECT_DUPLICATES, NULL) : NULL;
	const char **names[] = { &request->agent, &request->trust, &request->session };
	int version;

	if (length < 0)
		return error_set((int)length, "the system's proxy got no greeting: %m.");
	if (json_unpack(greeting, "{si s?s s?s s?s !}", "version", &version, "agent", names[0],
			"trust", names[1], "session", names[2]) < 0 ||
	    version != DOOR_SYSTEM_VERSION)
		return error_set(-EPROTO, "the system's proxy does not understand this caller. Use "
					  "the same version of Osabox for both.");
	FOR_EACH(name, names)
		**name = **name ? arena_copy(arena, **name) : NULL;
	return 0;
}

static bool
is_listed(const struct policy *policy, const char *name)
{
	FOR_EACH_IN(secret, policy->secrets) {
		if (!same(secret->name, name))
			continue;
		FOR_EACH_IN(user, secret->users) {
			const struct passwd *account = getpwnam(*user);

			if (account && account->pw_uid == server.user)
				return true;
		}
	}
	return false;
}

/* A run with no secret is refused too, or anybody could reach the network under our account. */
static int
authorise(const struct policy *policy, const struct sandbox_plan *plan)
{
	if (plan->secrets.count == 0)
		return error_set(-EPERM,
				 "the system's policy (%s) gives no secret to the row %s, and it "
				 "alone decides about system secrets. Give an --agent and --trust "
				 "that it grants one to, or ask an admin to change it.",
				 policy->path, plan->origin.row);
	FOR_EACH_IN(secret, plan->secrets) {
		if (!secret->system)
			return error_set(
				-EPERM,
				"[secret %s] in %s lacks `store = system`, and the system's "
				"proxy opens no user's vault. Ask an admin to change the "
				"secret, or the row %s.",
				secret->name, policy->path, plan->origin.row);
		if (!is_listed(policy, secret->name))
			return error_set(-EACCES,
					 "uid %u may not use the system secret %s. Ask an admin to "
					 "add your account to `users` in [secret %s] of %s.",
					 server.user, secret->name, secret->name, policy->path);
	}
	return 0;
}

static int
derive_plan(const struct request *request)
{
	struct policy policy = { 0 };
	int status;

	TRY(policy_refresh(NULL, true, &policy));
	status = request_egress(request, &policy, &server.plan);
	if (status == 0)
		status = authorise(&policy, &server.plan);
	policy_free(&policy);
	return status;
}

int
system_admit(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct request request = { 0 };

	TRY(identify_caller());
	TRY(server.state = open_directory(PLACE_SYSTEM_PROXY));
	TRY(take_seat());
	TRY(read_greeting(&arena, &request));
	TRY(derive_plan(&request));
	server.audit = (struct audit){ open_directory(PLACE_SYSTEM_LOG), -1 };
	TRY(server.audit.directory);
	return tls_make_authority(server.state);
}

static int
log_release(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	const struct plan_origin *origin = &server.plan.origin;
	struct strings names = { 0 };
	AUTO_JSON json_t *line = NULL;

	FOR_EACH_IN(secret, server.plan.secrets)
		strings_add(&arena, &names, secret->name);
	line = must(json_pack("{so so so so}", "session", json_from_text(origin->session), "agent",
			      json_from_text(origin->agent), "trust", json_from_text(origin->trust),
			      "secrets", json_from_strings(&names)));
	return server_log("release", line);
}

static int
read_authority(struct buffer *text)
{
	AUTO_CLOSE int fd = fd_open(server.state, DOOR_AUTHORITY, O_RDONLY, 0, RESOLVE_NO_SYMLINKS);

	TRY(fd);
	return buffer_read_all(text, fd);
}

int
system_offer(void)
{
	AUTO_BUFFER struct buffer authority = { .limit = DOOR_PACKET_MAX };
	AUTO_BUFFER struct buffer packet = { .limit = DOOR_PACKET_MAX };
	struct wire wire = { .buffer = &packet };
	AUTO_JSON json_t *event = NULL;
	int status = read_authority(&authority);

	if (status < 0)
		return error_set(status,
				 "cannot read " PLACE_SYSTEM_PROXY "/" DOOR_AUTHORITY ": %m.");
	wire_egress(&wire, &server.plan);
	if (wire_finish(&wire) < 0)
		return error_set(-EMSGSIZE,
				 "the grants are too long for the system's proxy. Ask an "
				 "admin to shorten their lists.");
	TRY(log_release());
	event = must(json_pack("{so}", "authority", json_from_text(buffer_bytes(&authority))));
	status = owner_tell("offer", event);
	if (status == 0)
		status = owner_send(buffer_bytes(&packet), buffer_length(&packet));
	return status < 0 ? error_set(status, "the caller does not listen: %m.") : 0;
}

static bool
is_listener(int fd)
{
	int domain = socket_option(fd, SO_DOMAIN);

	return socket_option(fd, SO_ACCEPTCONN) == 1 && socket_option(fd, SO_TYPE) == SOCK_STREAM &&
	       (domain == AF_UNIX || domain == AF_INET || domain == AF_INET6);
}

int
system_take_listeners(int listeners[PROXY_LISTENERS])
{
	AUTO_FDS struct message_fds fds = { 0 };
	char byte;
	ssize_t length = receive(&byte, sizeof(byte), &fds, LISTENERS_MS);
	size_t good = 0;

	if (length == 0)
		return 0;
	if (length < 0)
		return error_set((int)length, "the system's proxy got no listening sockets: %m.");
	while (good < fds.count && is_listener(fds.items[good]))
		good++;
	if (good != PROXY_LISTENERS || fds.count != PROXY_LISTENERS)
		return error_set(-ENOTSOCK,
				 "the system's proxy takes %d listening sockets, and "
				 "nothing else.",
				 PROXY_LISTENERS);
	for (size_t i = 0; i < PROXY_LISTENERS; i++)
		listeners[i] = fd_take(&fds.items[i]);
	return PROXY_LISTENERS;
}
