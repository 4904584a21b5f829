#include "netproxy/server/server.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include "base/error.h"
#include "base/fd.h"
#include "netproxy/door/protocol.h"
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

	plan_init(&server.plan);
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
fetch_secrets(enum vault_store store)
{
	struct plan *plan = &server.plan;
	struct buffer *values = arena_alloc(&plan->arena, plan->secrets.count * sizeof(*values));
	struct strings names = { 0 };

	FOR_EACH_IN(secret, plan->secrets)
		if (secret->system == (store == VAULT_SYSTEM))
			strings_add(&plan->arena, &names, secret->name);
	if (names.count == 0)
		return 0;
	TRY(vault_fetch(store, &names, values));
	FOR_EACH_IN(secret, plan->secrets)
		if (secret->system == (store == VAULT_SYSTEM))
			server.secrets[secret - plan->secrets.items] = (struct secret){
				.name = secret->name,
				.header = secret->header,
				.placeholder = secret->placeholder,
				.value = buffer_bytes(values++),
			};
	return 0;
}

static int
open_state(void)
{
	struct plan *plan = &server.plan;

	TRY(audit_open(&server.audit));
	server.budgets = arena_alloc(&plan->arena, plan->egress.count * sizeof(*server.budgets));
	for (size_t i = 0; i < plan->egress.count; i++)
		TRY(budget_open(server.audit.directory, getuid(), plan->origin.session,
				&plan->egress.items[i], &server.budgets[i]));
	return tls_context_create(server.audit.directory, &server.tls);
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

static int
start(void)
{
	struct plan *plan = &server.plan;

	TRY(confine_memory());
	prepare_process();
	TRY(read_plan());
	server.secrets = arena_alloc(&plan->arena, plan->secrets.count * sizeof(*server.secrets));
	TRY(fetch_secrets(VAULT_USER));
	TRY(fetch_secrets(VAULT_SYSTEM));
	TRY(open_state());
	if (!uv_default_loop())
		return error_set(-EMFILE, "the proxy cannot start its event loop: %m.");
	connections_start();
	TRY(owner_start());
	TRY(listen_start());
	return confine_process(plan, server.audit.directory);
}

int
server_run(void)
{
	int status = start();
	AUTO_JSON json_t *event = must(json_object());

	if (status < 0) {
		json_object_set_new(event, "message", json_from_text(error_text()));
		if (owner_tell("failed", event) < 0)
			say("%s", error_text());
		return status;
	}
	if (owner_tell("ready", event) == 0)
		uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	connections_stop();
	return 0;
}
