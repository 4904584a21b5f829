#include "netproxy/server/start.h"

#include <signal.h>
#include <unistd.h>
#include <uv.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "netproxy/rules/budget.h"
#include "netproxy/server/confine.h"
#include "netproxy/server/connection.h"
#include "netproxy/server/listen.h"
#include "netproxy/server/narrowing.h"
#include "netproxy/server/resolver.h"
#include "netproxy/server/supervisor.h"
#include "netproxy/server/system.h"
#include "netproxy/tls/tls.h"
#include "secrets/vault.h"

#define LISTENERS_MS 120000 /* the caller of the system's proxy builds its sandbox meanwhile */

static int
open_own(void)
{
	AUTO_MESSAGE struct message message = { 0 };
	int status = supervisor_receive(PROXY_PLAN, &message, &server.plan, CLOCK_NEVER);

	if (status < 0)
		return error_set(status, "the proxy cannot read its plan: %m. It is started by "
					 "`osabox run` of the same version, and not by hand.");
	server.user = getuid();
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
			.headers = secret->headers,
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

/* The run's end is the channel's end: a terminal's signals would lose the last lines of the log. */
static void
prepare_process(void)
{
	static const int ignored[] = { SIGPIPE, SIGINT, SIGQUIT, SIGHUP, SIGXFSZ };

	FOR_EACH(number, ignored)
		signal(*number, SIG_IGN);
	fd_raise_limit();
}

/* The log's directory is all that stays writable: for the system's proxy, nobody's budget is. */
static int
prepare(void)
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
	TRY(supervisor_start(connection_answer));
	if (server.system)
		TRY(system_offer());
	return confine_process(&server.plan, server.audit.directory);
}

/* A supervisor may leave instead: it may have wanted only to know that the secrets can be had. */
static int
start_listening(void)
{
	AUTO_MESSAGE struct message message = { 0 };
	int status = supervisor_receive(PROXY_SOCKETS, &message, &server.plan,
					server.system ? LISTENERS_MS : CLOCK_NEVER);

	if (status == -EPIPE)
		return 0;
	if (status < 0)
		return error_set(status, "the proxy got no listening sockets: %m.");
	TRY(narrowing_start(fd_take(&message.fds[PROXY_MARKS_SLOT])));
	TRY(listen_start(message.fds));
	return resolver_start(fd_take(&message.fds[PROXY_SOCKET_RESOLVER]));
}

/* Any user can cause the system's refusals, so they go to the journal and spare the audit log. */
static void
tell_failure(void)
{
	if (server.system && server.user != (uid_t)-1)
		say("refused uid %u: %s", server.user, error_text());
	if (supervisor_send(PROXY_FAILED, error_text()) < 0)
		say("%s", error_text());
}

int
start_proxy(bool system)
{
	int status;

	server.system = system;
	server.user = (uid_t)-1;
	status = prepare();
	if (status == 0)
		status = start_listening();
	if (status < 0) {
		tell_failure();
		return status;
	}
	if (supervisor_send(PROXY_READY, NULL) == 0)
		uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	connections_stop();
	exchanges_end_period();
	return 0;
}
