#include "netproxy/client/protocol.h"

#include <unistd.h>

#include "base/error.h"
#include "base/places.h"
#include "base/program.h"
#include "plan/wire.h"

#define PLAN_BYTES_MAX (4 << 20)

static void
carry_text(struct wire *wire, void *fields)
{
	wire_text(wire, &((struct proxy_fields *)fields)->text);
}

/* NULL if no plan is expected. What is read into a plan lasts as long as the plan. */
static struct sandbox_plan *
plan_of(struct wire *wire, struct proxy_fields *fields)
{
	if (!fields->plan)
		wire->status = -EBADMSG;
	else if (wire->arena)
		wire->arena = &fields->plan->arena;
	return fields->plan;
}

static void
carry_greeting(struct wire *wire, void *fields)
{
	struct sandbox_plan *plan = plan_of(wire, fields);

	if (!plan)
		return;
	wire_optional_text(wire, &plan->origin.agent);
	wire_optional_text(wire, &plan->origin.trust);
	wire_optional_text(wire, &plan->origin.session);
}

static void
carry_plan(struct wire *wire, void *fields)
{
	struct sandbox_plan *plan = plan_of(wire, fields);

	if (plan)
		wire_egress(wire, plan);
}

static void
carry_ports(struct wire *wire, void *fields)
{
	struct sandbox_plan *plan = plan_of(wire, fields);

	if (!plan)
		return;
	wire_ports(wire, plan);
	wire_sources(wire, plan);
}

static void
carry_terms(struct wire *wire, void *fields)
{
	carry_text(wire, fields);
	carry_plan(wire, fields);
}

static const struct message_type requests[] = {
	[PROXY_GREETING] = { carry_greeting },
	[PROXY_SOCKETS] = { carry_ports, PROXY_MARKS_SLOT + 1 },
	[PROXY_ANSWER] = { carry_text },
	[PROXY_PLAN] = { carry_plan },
};

static const struct message_type reports[] = {
	[PROXY_TERMS] = { carry_terms },   [PROXY_READY] = { NULL },
	[PROXY_FAILED] = { carry_text },   [PROXY_REQUEST] = { carry_text },
	[PROXY_APPROVAL] = { carry_text }, [PROXY_CALL] = { carry_text },
};

const struct protocol to_user_proxy = PROTOCOL(requests, PLAN_BYTES_MAX);
const struct protocol to_system_proxy = { requests, PROXY_PLAN, PROXY_MESSAGE_MAX };
const struct protocol from_proxy = PROTOCOL(reports, PROXY_MESSAGE_MAX);

/* The proxy parses hostile bytes, so it learns nothing of the caller's that it does not need. */
static struct strings
environment(struct arena *arena)
{
	static const char *const needed[] = {
		"HOME=",           "XDG_CONFIG_HOME=",       "XDG_DATA_HOME=",
		"XDG_STATE_HOME=", "CREDENTIALS_DIRECTORY=", "ASAN_OPTIONS=",
		"UBSAN_OPTIONS="
	};
	struct strings kept = { 0 };

	strings_add(arena, &kept, "PATH=" PLAN_PATH);
	for (char **entry = environ; *entry; entry++)
		FOR_EACH(name, needed)
			if (starts_with(*entry, *name))
				strings_add(arena, &kept, *entry);
	return kept;
}

/* In a session of its own, so that a Ctrl-C that the command survives leaves it its proxy. */
pid_t
proxy_spawn(const char *argument, int channel)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *argv[] = { place_program(&arena, "osabox-proxy"), argument, NULL };
	pid_t pid = program_start(&(struct program){ argv, environment(&arena).items,
						     .fds = { -1, -1, STDERR_FILENO, channel },
						     .extra_fds = 1, .own_session = true });

	return pid < 0 ? error_set(pid, "cannot start %s: %m. Install Osabox whole.", argv[0])
		       : pid;
}
