#include "netproxy/client/system.h"

#include <sys/time.h>

#include "base/account.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/socket.h"
#include "netproxy/client/protocol.h"

#define TIMEOUT_S 30

int
system_is_needed(const struct sandbox_plan *plan)
{
	const char *system = NULL, *own = NULL;

	FOR_EACH_IN(secret, plan->secrets)
		*(secret->system ? &system : &own) = secret->name;
	if (system && own)
		return error_set(-EINVAL,
				 "this run has the system secret %s and your own secret %s, and no "
				 "proxy can open both vaults. Give both the same `store`, or grant "
				 "them to different rows.",
				 system, own);
	return system != NULL;
}

/* Whoever listens there gets the sandbox's traffic, and names the authority that it trusts. */
static int
check_listener(int fd, const char *path)
{
	struct ucred peer = { .uid = (uid_t)-1 };

	if (socket_peer(fd, &peer) == 0 &&
	    (peer.uid == 0 || account_is(PLACE_SYSTEM_ACCOUNT, peer.uid)))
		return 0;
	return error_set(-EPERM,
			 "uid %u listens on %s, which is neither root nor " PLACE_SYSTEM_ACCOUNT
			 ", so that is not the system's proxy. Check OSABOX_SOCKET.",
			 peer.uid, path);
}

static int
dial(const char *path)
{
	const struct timeval timeout = { TIMEOUT_S, 0 };
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
		return -errno;
	TRY(socket_address(path, &address));
	if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return -errno;
	return fd_take(&fd);
}

/* A proxy that refuses may have gone before the greeting is sent, but its answer is there. */
static int
ask_for_offer(int fd, const struct sandbox_plan *plan, struct proxy_fields *offer)
{
	AUTO_MESSAGE struct message message = { 0 };
	int status;

	(void)channel_send(fd, &to_system_proxy, PROXY_GREETING,
			   &(struct proxy_fields){ .plan = (struct sandbox_plan *)plan }, NULL);
	status =
		channel_receive(fd, &from_proxy, &message, offer, clock_deadline(TIMEOUT_S * 1000));
	if (status == -EAGAIN || status == -EPIPE)
		return error_set(-EIO, "the system's proxy did not answer. Ask an admin to read: "
				       "journalctl -u 'osabox-proxy*'");
	if (status == 0 && message.type == PROXY_FAILED)
		return error_set(-EPERM, "%s", offer->text);
	if (status < 0 || message.type != PROXY_TERMS)
		return error_set(-EPROTO,
				 "the system's proxy is of another version of Osabox. Ask an admin "
				 "to run osabox-setup-helper of this one.");
	offer->text = arena_copy(&offer->plan->arena, offer->text);
	return 0;
}

/* The key by which `theirs` permits more than the plan's grant of that name, or NULL. */
static const char *
wider_key(const struct plan_egress *theirs, const struct sandbox_plan *plan)
{
	FOR_EACH_IN(ours, plan->egress) {
		const struct {
			const char *key;
			bool within;
		} keys[] = {
			{ "allow", strings_are_among(&theirs->allow, &ours->allow) },
			{ "tunnel", strings_are_among(&theirs->tunnel, &ours->tunnel) },
			{ "tcp", strings_are_among(&theirs->tcp, &ours->tcp) },
			{ "secrets", strings_are_among(&theirs->secrets, &ours->secrets) },
			{ "capabilities",
			  strings_are_among(&theirs->capabilities, &ours->capabilities) },
			{ "methods",
			  ours->methods.count == 0 ||
				  (theirs->methods.count > 0 &&
				   strings_are_among(&theirs->methods, &ours->methods)) },
			{ "post", ours->methods.count == 0 ||
					  strings_are_among(&theirs->post, &ours->post) },
			{ "requests", theirs->requests <= ours->requests },
			{ "requests", ours->requests == LIMIT_NONE ||
					      !plan_refills_sooner(theirs->requests_refill_ms,
								   ours->requests_refill_ms) },
			{ "bytes", theirs->bytes <= ours->bytes },
			{ "bytes", ours->bytes == LIMIT_NONE ||
					   !plan_refills_sooner(theirs->bytes_refill_ms,
								ours->bytes_refill_ms) },
			{ "websocket", ours->websocket || !theirs->websocket },
			{ "approve", theirs->approve == ours->approve || !ours->approve },
		};

		if (!ours->grant || !theirs->grant || !same(ours->grant, theirs->grant))
			continue;
		FOR_EACH(row, keys)
			if (!row->within)
				return row->key;
		return NULL;
	}
	return "allow";
}

/* The proxy goes by the system's policy, so a narrower plan would be a wall that is not there. */
static int
check_terms(const struct sandbox_plan *plan, const struct sandbox_plan *theirs)
{
	FOR_EACH_IN(grant, theirs->egress) {
		const char *key = wider_key(grant, plan);

		/* The proxy gets the marks too, and withdraws what they take. */
		if (key && !plan_find_taker(plan, &plan->marks, grant->grant))
			return error_set(
				-EPERM,
				"a run with a system secret gets its way out from the "
				"system's policy alone, where `%s` of [grant %s] permits more "
				"than this run asks for. Use --policy " PLACE_SYSTEM_CONFIG
				"/policy.ini, without --requests or --bytes.",
				key, grant->grant ?: "");
	}
	return 0;
}

int
system_connect(const struct sandbox_plan *plan, struct arena *arena, const char **authority)
{
	const char *path = arena_printf(arena, "%s" PROXY_SYSTEM_SUFFIX, place_socket());
	AUTO_CLOSE int fd = dial(path);
	struct sandbox_plan theirs;
	struct proxy_fields offer = { .plan = &theirs };
	int status;

	if (fd < 0)
		return error_set(fd,
				 "the secret %s is the system's, but the system's proxy cannot be "
				 "reached at %s: %m. Ask an admin to run: sudo %s",
				 plan->secrets.items[0].name, path,
				 place_program(arena, "osabox-setup-helper"));
	TRY(check_listener(fd, path));
	plan_init(&theirs);
	status = ask_for_offer(fd, plan, &offer);
	if (status == 0) {
		*authority = arena_copy(arena, offer.text);
		status = check_terms(plan, &theirs);
	}
	plan_free(&theirs);
	return status < 0 ? status : fd_take(&fd);
}
