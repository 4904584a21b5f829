#include "plan/wire.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "plan/ports.h"

#define HIGHEST_RUNG 3
#define LARGEST_LIMIT (UINT64_C(1) << 53)

static bool
is_path(const char *text)
{
	return *text == '/' && strlen(text) < PATH_MAX;
}

void
wire_path(struct wire *wire, const char **path)
{
	wire_text(wire, path);
	if (wire->status == 0 && !is_path(*path))
		wire->status = -EBADMSG;
}

/* NULL travels as the empty text. */
static void
wire_optional_path(struct wire *wire, const char **path)
{
	const char *text = *path ?: "";

	wire_text(wire, &text);
	if (wire->status < 0 || !*text)
		return;
	if (!is_path(text))
		wire->status = -EBADMSG;
	*path = text;
}

static void
wire_limit(struct wire *wire, uint64_t *limit)
{
	wire_u64(wire, limit);
	if (wire->status == 0 && (*limit == 0 || (*limit > LARGEST_LIMIT && *limit != LIMIT_NONE)))
		wire->status = -EBADMSG;
}

void
wire_ports(struct wire *wire, struct sandbox_plan *plan)
{
	WIRE_LIST(wire, plan->ports);
	FOR_EACH_IN(port, plan->ports) {
		wire_text(wire, &port->name);
		wire_u32(wire, &port->address, PLAN_PORTS_MAX);
		wire_u32(wire, &port->port, UINT16_MAX);
		wire_bool(wire, &port->plain);
	}
	if (wire->status == 0 && plan->ports.count > PLAN_PORTS_MAX)
		wire->status = -EBADMSG;
}

void
wire_sandbox_plan(struct wire *wire, struct sandbox_plan *plan)
{
	WIRE_ENUM(wire, &plan->engine, PLAN_ENGINE_COUNT);
	wire_u32(wire, &plan->rung, HIGHEST_RUNG);
	wire_u32(wire, &plan->uid, UINT32_MAX);
	wire_u32(wire, &plan->gid, UINT32_MAX);
	WIRE_LIST(wire, plan->mounts);
	FOR_EACH_IN(mount, plan->mounts) {
		WIRE_ENUM(wire, &mount->kind, PLAN_MOUNT_KIND_COUNT);
		wire_u32(wire, &mount->flags, PLAN_ALL_FLAGS);
		wire_u32(wire, &mount->mode, ALLPERMS);
		wire_u64(wire, &mount->size);
		wire_text(wire, &mount->source);
		wire_path(wire, &mount->target);
	}
	wire_optional_path(wire, &plan->workdir);
	FOR_EACH(limit, plan->limits)
		wire_limit(wire, limit);
	wire_bool(wire, &plan->require_cgroup);
	wire_bool(wire, &plan->listen);
	wire_bool(wire, &plan->kept);
	wire_ports(wire, plan);
}

void
wire_command_plan(struct wire *wire, struct command_plan *command)
{
	wire_strings(wire, &command->argv);
	wire_strings(wire, &command->environment);
	wire_text(wire, &command->chdir);
	wire_limit(wire, &command->timeout_ms);
	wire_bool(wire, &command->why);
}

static void
wire_grant(struct wire *wire, struct plan_egress *grant)
{
	wire_optional_text(wire, &grant->grant);
	wire_strings(wire, &grant->allow);
	wire_strings(wire, &grant->tunnel);
	wire_strings(wire, &grant->tcp);
	wire_strings(wire, &grant->methods);
	wire_strings(wire, &grant->post);
	wire_strings(wire, &grant->resolve);
	wire_strings(wire, &grant->secrets);
	wire_strings(wire, &grant->capabilities);
	wire_optional_text(wire, &grant->ca_file);
	wire_u64(wire, &grant->requests);
	wire_u64(wire, &grant->bytes);
	wire_u64(wire, &grant->requests_refill_ms);
	wire_u64(wire, &grant->bytes_refill_ms);
	wire_bool(wire, &grant->websocket);
	WIRE_ENUM(wire, &grant->approve, PLAN_APPROVER_COUNT);
	wire_u64(wire, &grant->approve_timeout_ms);
}

void
wire_egress(struct wire *wire, struct sandbox_plan *plan)
{
	wire_optional_text(wire, &plan->origin.agent);
	wire_optional_text(wire, &plan->origin.trust);
	wire_optional_text(wire, &plan->origin.session);
	wire_optional_text(wire, &plan->upstream);
	wire_strings(wire, &plan->capabilities);
	WIRE_LIST(wire, plan->egress);
	FOR_EACH_IN(grant, plan->egress)
		wire_grant(wire, grant);
	WIRE_LIST(wire, plan->secrets);
	FOR_EACH_IN(secret, plan->secrets) {
		wire_text(wire, &secret->name);
		wire_strings(wire, &secret->headers);
		wire_text(wire, &secret->placeholder);
		wire_strings(wire, &secret->hosts);
		wire_bool(wire, &secret->system);
		wire_bool(wire, &secret->git);
	}
}

void
wire_sources(struct wire *wire, struct sandbox_plan *plan)
{
	WIRE_LIST(wire, plan->sources);
	FOR_EACH_IN(source, plan->sources) {
		wire_text(wire, &source->name);
		wire_strings(wire, &source->grants);
		wire_text(wire, &source->row);
		wire_strings(wire, &source->keeps);
		wire_strings(wire, &source->takes);
		wire_optional_text(wire, &source->level);
	}
}

void
wire_marks(struct wire *wire, struct marks *marks)
{
	WIRE_LIST(wire, *marks);
	FOR_EACH_IN(mark, *marks) {
		wire_text(wire, &mark->source);
		wire_text(wire, &mark->time);
		wire_text(wire, &mark->by);
	}
}

void
wire_workspace(struct wire *wire, struct plan_workspace *workspace)
{
	WIRE_ENUM(wire, &workspace->home, PLAN_HOME_COUNT);
	wire_bool(wire, &workspace->snapshot);
	wire_strings(wire, &workspace->skip);
	wire_u64(wire, &workspace->snapshot_size);
	wire_strings(wire, &workspace->hold);
	wire_strings(wire, &workspace->hide);
	wire_bool(wire, &workspace->git);
	wire_optional_text(wire, &workspace->git_common);
}
