#include "netproxy/server/server.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include "base/error.h"
#include "base/fd.h"
#include "netproxy/client/protocol.h"
#include "netproxy/rules/budget.h"
#include "netproxy/server/connection.h"
#include "netproxy/tls/tls.h"
#include "plan/wire.h"
#include "secrets/vault.h"

struct server server;

static int
read_plan(void)
{
	AUTO_BUFFER struct buffer bytes = { .limit = DOOR_PLAN_MAX };
	struct wire wire = { &bytes, &server.plan.arena, 0 };
	AUTO_CLOSE int fd = DOOR_FD_PLAN;
	int status;

	(void)lseek(fd, 0, SEEK_SET);
	status = buffer_read_all(&bytes, fd);
	if (status == 0) {
		wire_egress(&wire, &server.plan);
		status = wire_finish(&wire);
	}
	if (status < 0)
		return error_set(status, "the proxy cannot read its plan: %m. It is started by "
					 "`osabox run` of the same version, and not by hand.");
	return 0;
}

static int
open_own(void)
{
	server.user = getuid();
	TRY(read_plan());
	TRY(audit_open(&server.audit));
	server.state = server.audit.directory;
	return 0;
}

static int
fetch_secrets(void)
{
	struct sandbox_plan *plan = &server.plan;
	struct buffer *values = arena_alloc(&plan->arena, plan->secrets.count * sizeof(*values));
	struct strings names = { 0 };

	FOR_EACH_IN(secret, plan->secrets) {
		if (secret->system != server.system)
			return error_set(-EPERM, "only the system's proxy can use the secret %s.",
					 secret->name);
		strings_add(&plan->arena, &names, secret->name);
	}
	TRY(vault_fetch(server.system ? VAULT_SYSTEM : VAULT_USER, &names, values));
	server.secrets = arena_alloc(&plan->arena, plan->secrets.count * sizeof(*server.secrets));
	FOR_EACH_IN(secret, plan->secrets)
		server.secrets[secret - plan->secrets.items] = (struct secret){
			.name = secret->name,
			.header = secret->header,
			.placeholder = secret->placeholder,
			.value = buffer_bytes(values++),
		};
	return 0;
}

static int
open_budgets(void)
{
	struct sandbox_plan *plan = &server.plan;

	server.budgets = arena_alloc(&plan->arena, plan->egress.count * sizeof(*server.budgets));
	for (size_t i = 0; i < plan->egress.count; i++)
		TRY(budget_open(server.state, server.user, plan->origin.session,
				&plan->egress.items[i], &server.budgets[i]));
	return 0;
}

int
server_log(const char *event, json_t *fields)
{
	if (server.system)
		json_object_set_new(fields, "uid", json_integer(server.user));
	return audit_append(&server.audit, event, fields);
}

/* The run's end is the channel's end: a terminal's signals would lose the last lines of the log. */
static void
prepare_process(void)
{
	static const int ignored[] = { SIGPIPE, SIGINT, SIGQUIT, SIGHUP, SIGXFSZ };
	struct rlimit files;

	FOR_EACH(number, ignored)
		signal(*number, SIG_IGN);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		(void)setrlimit(RLIMIT_NOFILE, &files);
	}
}

/* The log's directory is all that stays writable: for the system's proxy, nobody's budget is. */
static int
start(void)
{
	TRY(confine_memory());
	prepare_process();
	plan_init(&server.plan);
	TRY(server.system ? system_admit() : open_own());
	TRY(fetch_secrets());
	TRY(open_budgets());
	TRY(tls_context_create(server.state, &server.tls));
	TRY(confine_event_loop());
	if (!uv_default_loop())
		return error_set(-EMFILE, "the proxy cannot start its event loop: %m.");
	connections_start();
	TRY(owner_start());
	if (server.system)
		TRY(system_offer());
	return confine_process(&server.plan, server.audit.directory);
}

static int
start_listening(void)
{
	int fds[] = { DOOR_FD_PROXY_PORT, DOOR_FD_PROXY_SOCKET, DOOR_FD_HTTPS_PORT };
	int count = server.system ? system_take_listeners(fds) : PROXY_LISTENERS;

	return count > 0 ? listen_start(fds) : count;
}

/* Any user can cause the system's refusals, so they go to the journal and spare the audit log. */
static void
tell_failure(void)
{
	AUTO_JSON json_t *event = must(json_pack("{so}", "message", json_from_text(error_text())));

	if (server.system && server.user != (uid_t)-1)
		say("refused uid %u: %s", server.user, error_text());
	if (owner_tell("failed", event) < 0)
		say("%s", error_text());
}

int
server_run(bool system)
{
	AUTO_JSON json_t *event = must(json_object());
	int status;

	server.system = system;
	server.user = (uid_t)-1;
	status = start() ?: start_listening();
	if (status < 0) {
		tell_failure();
		return status;
	}
	if (owner_tell("ready", event) == 0)
		uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	connections_stop();
	if (server.logged_denials.omitted)
		(void)server_log("omitted", server.logged_denials.omitted);
	return 0;
}
