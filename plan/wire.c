#include "plan/wire.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <sys/stat.h>

#define HIGHEST_RUNG 3
#define CUSTOM_NAMESPACES                                                                          \
	(CLONE_NEWUSER | CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS |               \
	 CLONE_NEWCGROUP | CLONE_NEWNS)

static void
wire_path(struct wire *wire, const char **path)
{
	wire_text(wire, path);
	if (wire->status == 0 && (**path != '/' || strlen(*path) >= PATH_MAX))
		wire->status = -EBADMSG;
}

static void
wire_mount(struct wire *wire, struct plan_mount *mount, bool custom)
{
	WIRE_ENUM(wire, &mount->kind, custom ? PLAN_MOUNT_KIND_COUNT : PLAN_MQUEUE);
	wire_u32(wire, &mount->flags, custom ? PLAN_ALL_FLAGS : PLAN_FROM_FD - 1);
	wire_u32(wire, &mount->mode, ALLPERMS);
	wire_u64(wire, &mount->size);
	wire_text(wire, &mount->source);
	wire_path(wire, &mount->target);
}

void
wire_descriptors(struct wire *wire, struct descriptors *list)
{
	WIRE_LIST(wire, *list);
	FOR_EACH_IN(fd, *list)
		wire_u32(wire, (uint32_t *)fd, INT_MAX - 1);
}

static void
wire_custom(struct wire *wire, struct plan *plan)
{
	bool present = plan->custom != NULL;
	struct plan_custom *custom;

	wire_bool(wire, &present);
	if (!present)
		return;
	custom = plan->custom ?: arena_alloc(wire->arena, sizeof(*custom));
	plan->custom = custom;
	wire_u32(wire, &custom->namespaces, UINT32_MAX);
	wire_u32(wire, &custom->traits, CUSTOM_ALL_TRAITS);
	wire_u64(wire, &custom->capabilities);
	wire_bytes(wire, custom->fds, sizeof(custom->fds));
	wire_descriptors(wire, &custom->filters);
	wire_strings(wire, &custom->lock_files);
	wire_optional_text(wire, &custom->argv0);
	wire_optional_text(wire, &custom->hostname);
	wire_optional_text(wire, &custom->exec_label);
	wire_optional_text(wire, &custom->file_label);
	if (custom->namespaces & ~CUSTOM_NAMESPACES)
		wire->status = -EBADMSG;
}

void
wire_plan(struct wire *wire, struct plan *plan)
{
	/* A message about a limit says whom to ask for more. */
	wire_optional_text(wire, &plan->origin.agent);
	wire_optional_text(wire, &plan->origin.level);

	WIRE_ENUM(wire, &plan->engine, PLAN_ENGINE_COUNT);
	wire_u32(wire, &plan->rung, HIGHEST_RUNG);
	wire_u32(wire, &plan->uid, UINT32_MAX);
	wire_u32(wire, &plan->gid, UINT32_MAX);
	wire_custom(wire, plan);
	WIRE_LIST(wire, plan->mounts);
	FOR_EACH_IN(mount, plan->mounts)
		wire_mount(wire, mount, plan->custom);
	wire_strings(wire, &plan->argv);
	wire_strings(wire, &plan->environment);
	wire_path(wire, &plan->workdir);
	if (plan->custom)
		wire_text(wire, &plan->chdir);
	else
		wire_path(wire, &plan->chdir);
	FOR_EACH(limit, plan->limits)
		wire_u64(wire, limit);
	wire_bool(wire, &plan->require_cgroup);
	wire_bool(wire, &plan->listen);
}

static void
wire_grant(struct wire *wire, struct plan_egress *grant)
{
	wire_optional_text(wire, &grant->grant);
	wire_strings(wire, &grant->allow);
	wire_strings(wire, &grant->tunnel);
	wire_strings(wire, &grant->methods);
	wire_strings(wire, &grant->resolve);
	wire_strings(wire, &grant->secrets);
	wire_strings(wire, &grant->capabilities);
	wire_optional_text(wire, &grant->ca_file);
	wire_u64(wire, &grant->requests);
	wire_u64(wire, &grant->bytes);
	wire_bool(wire, &grant->approve);
}

void
wire_egress(struct wire *wire, struct plan *plan)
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
		wire_text(wire, &secret->header);
		wire_text(wire, &secret->placeholder);
		wire_strings(wire, &secret->hosts);
		wire_bool(wire, &secret->system);
	}
}
