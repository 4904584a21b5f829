#include "netproxy/client/system.h"

#include <sys/time.h>

#include "base/account.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/places.h"
#include "base/socket.h"
#include "netproxy/client/protocol.h"
#include "plan/json.h"
#include "plan/wire.h"

#define PATIENCE_S 30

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
	const struct timeval patience = { PATIENCE_S, 0 };
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0)
		return -errno;
	TRY(socket_address(path, &address));
	if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return -errno;
	return fd_take(&fd);
}

/* A proxy that refuses may have gone before this is sent. Its answer is there all the same. */
static void
greet(int fd, const struct plan_origin *origin)
{
	AUTO_JSON json_t *greeting =
		must(json_pack("{si ss* ss* ss*}", "version", DOOR_SYSTEM_VERSION, "agent",
			       origin->agent, "trust", origin->trust, "session", origin->session));
	AUTO_FREE char *text = must(json_dumps(greeting, JSON_COMPACT));

	(void)message_send(fd, text, strlen(text), NULL);
}

/* The kernel reports a reset ahead of the packets that came before it. */
static int
receive(int fd, struct buffer *packet)
{
	static char bytes[DOOR_PACKET_MAX];
	ssize_t length = message_receive(fd, bytes, sizeof(bytes), NULL, 0);

	if (length == -ECONNRESET)
		length = message_receive(fd, bytes, sizeof(bytes), NULL, 0);
	if (length <= 0)
		return error_set(-EIO, "the system's proxy did not answer. Ask an admin to read: "
				       "journalctl -u 'osabox-proxy*'");
	return buffer_add(packet, bytes, length);
}

static int
misunderstood(void)
{
	return error_set(-EPROTO,
			 "the system's proxy is of another version of Osabox. Ask an admin "
			 "to run osabox-setup-helper of this one.");
}

static int
hear_offer(int fd, struct arena *arena, const char **authority)
{
	AUTO_BUFFER struct buffer packet = { .limit = DOOR_PACKET_MAX };
	AUTO_JSON json_t *event = NULL;
	const char *text;

	TRY(receive(fd, &packet));
	event = json_loadb(buffer_bytes(&packet), buffer_length(&packet), 0, NULL);
	if (json_unpack(event, "{ss}", "message", &text) == 0)
		return error_set(-EPERM, "%s", text);
	if (json_unpack(event, "{ss}", "authority", &text) < 0)
		return misunderstood();
	*authority = arena_copy(arena, text);
	return 0;
}

static bool
all_among(const struct strings *part, const struct strings *whole)
{
	FOR_EACH_IN(item, *part)
		if (!strings_contain(whole, *item))
			return false;
	return true;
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
			{ "allow", all_among(&theirs->allow, &ours->allow) },
			{ "tunnel", all_among(&theirs->tunnel, &ours->tunnel) },
			{ "secrets", all_among(&theirs->secrets, &ours->secrets) },
			{ "capabilities", all_among(&theirs->capabilities, &ours->capabilities) },
			{ "methods", ours->methods.count == 0 ||
					     (theirs->methods.count > 0 &&
					      all_among(&theirs->methods, &ours->methods)) },
			{ "requests", theirs->requests <= ours->requests },
			{ "bytes", theirs->bytes <= ours->bytes },
			{ "approve", theirs->approve || !ours->approve },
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
check_terms(int fd, const struct sandbox_plan *plan, struct sandbox_plan *theirs)
{
	AUTO_BUFFER struct buffer packet = { .limit = DOOR_PACKET_MAX };
	struct wire wire = { &packet, &theirs->arena, 0 };

	TRY(receive(fd, &packet));
	wire_egress(&wire, theirs);
	if (wire_finish(&wire) < 0)
		return misunderstood();
	FOR_EACH_IN(grant, theirs->egress) {
		const char *key = wider_key(grant, plan);

		if (key)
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
	const char *path = arena_printf(arena, "%s" DOOR_SYSTEM_SUFFIX, place_socket());
	AUTO_CLOSE int fd = dial(path);
	struct sandbox_plan theirs;
	int status;

	if (fd < 0)
		return error_set(fd,
				 "the secret %s is the system's, but the system's proxy cannot be "
				 "reached at %s: %m. Ask an admin to run: sudo %s",
				 plan->secrets.items[0].name, path,
				 place_program(arena, "osabox-setup-helper"));
	TRY(check_listener(fd, path));
	greet(fd, &plan->origin);
	TRY(hear_offer(fd, arena, authority));
	plan_init(&theirs);
	status = check_terms(fd, plan, &theirs);
	plan_free(&theirs);
	return status < 0 ? status : fd_take(&fd);
}
