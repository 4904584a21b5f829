#include "netproxy/server/system.h"

#include <pwd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/socket.h"
#include "netproxy/server/server.h"
#include "netproxy/server/supervisor.h"
#include "netproxy/tls/tls.h"
#include "policy/request/request.h"

#define GREETING_MS 5000
#define RUNS_A_USER 128
#define SEATS "seats"

static int
identify_caller(void)
{
	struct ucred peer;

	if (socket_option(PROXY_CHANNEL_FD, SO_TYPE) != SOCK_STREAM ||
	    socket_option(PROXY_CHANNEL_FD, SO_ACCEPTCONN) != 0 ||
	    socket_peer(PROXY_CHANNEL_FD, &peer) < 0 || peer.uid == (uid_t)-1)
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

static int
read_greeting(struct sandbox_plan *greeting)
{
	AUTO_MESSAGE struct message message = { 0 };
	int status = supervisor_receive(PROXY_GREETING, &message, greeting, GREETING_MS);

	if (status == -EPROTO || status == -EBADMSG)
		return error_set(status, "the system's proxy does not understand this caller. Use "
					 "the same version of Osabox for both.");
	return status < 0 ? error_set(status, "the system's proxy got no greeting: %m.") : 0;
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
derive_plan(const struct plan_origin *names)
{
	struct request request = { .agent = names->agent,
				   .trust = names->trust,
				   .session = names->session };
	struct policy policy = { 0 };
	int status;

	TRY(policy_refresh(NULL, true, &policy));
	status = request_egress(&request, &policy, &server.plan);
	if (status == 0)
		status = authorise(&policy, &server.plan);
	policy_free(&policy);
	return status;
}

int
system_admit(void)
{
	static struct sandbox_plan greeting;

	TRY(identify_caller());
	TRY(server.state = open_directory(PLACE_SYSTEM_PROXY));
	TRY(take_seat());
	TRY(read_greeting(&greeting));
	TRY(derive_plan(&greeting.origin));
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
	AUTO_CLOSE int fd =
		fd_open(server.state, AUTHORITY_CERTIFICATE, O_RDONLY, 0, RESOLVE_NO_SYMLINKS);

	TRY(fd);
	return buffer_read_all(text, fd);
}

int
system_offer(void)
{
	AUTO_BUFFER struct buffer authority = { .limit = PROXY_MESSAGE_MAX };
	int status = read_authority(&authority);

	if (status < 0)
		return error_set(status, "cannot read " PLACE_SYSTEM_PROXY "/" AUTHORITY_CERTIFICATE
					 ": %m.");
	TRY(log_release());
	status = supervisor_send(PROXY_TERMS, buffer_bytes(&authority));
	if (status == -EMSGSIZE)
		return error_set(status, "the grants are too long for the system's proxy. Ask an "
					 "admin to shorten their lists.");
	return status < 0 ? error_set(status, "the caller does not listen: %m.") : 0;
}
