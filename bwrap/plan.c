#include "bwrap/plan.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plan/wire.h"

#define DESCRIPTORS_MAX 1024
#define RECEIVE_TIMEOUT_MS 10000
#define SHAREABLE (CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWUTS)
#define OWN_NAMESPACE "it would give the caller a user namespace of its own"
#define OWN_LABEL "the label would be set with the helper's rights"

const struct bwrap_namespace bwrap_namespaces[NAMESPACE_KINDS] = {
	{ CLONE_NEWCGROUP, "cgroup" }, { CLONE_NEWIPC, "ipc" }, { CLONE_NEWNS, "mnt" },
	{ CLONE_NEWNET, "net" },       { CLONE_NEWPID, "pid" }, { CLONE_NEWUTS, "uts" },
};

/* These follow REQUEST_CREATE: the plan, and then its open descriptors, some at a time. */
enum {
	MESSAGE_PLAN,
	MESSAGE_DESCRIPTORS,
};

struct fields {
	struct bwrap_plan plan;
	uint64_t namespaces[NAMESPACE_KINDS]; /* the caller's own */
};

uint64_t
bwrap_namespace_inode(const struct bwrap_namespace *kind)
{
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/ns/%s", kind->name);
	return stat(path, &status) < 0 ? 0 : status.st_ino;
}

static void
carry_descriptors(struct wire *wire, struct descriptors *list)
{
	WIRE_LIST(wire, *list);
	FOR_EACH_IN(fd, *list)
		wire_u32(wire, (uint32_t *)fd, INT_MAX - 1);
}

static void
carry_plan(struct wire *wire, void *context)
{
	struct fields *fields = context;
	struct bwrap_plan *plan = &fields->plan;

	wire_u32(wire, &plan->namespaces, UINT32_MAX);
	wire_u32(wire, &plan->traits, BWRAP_ALL_TRAITS);
	wire_u64(wire, &plan->capabilities);
	WIRE_LIST(wire, plan->steps);
	FOR_EACH_IN(step, plan->steps) {
		WIRE_ENUM(wire, &step->kind, STEP_KIND_COUNT);
		wire_u32(wire, &step->flags, 2 * STEP_CLOSED_PARENTS - 1);
		wire_u32(wire, &step->mode, ALLPERMS);
		wire_u64(wire, &step->size);
		wire_text(wire, &step->source);
		wire_path(wire, &step->target);
	}
	FOR_EACH(fd, plan->fds)
		wire_int(wire, fd);
	carry_descriptors(wire, &plan->filters);
	carry_descriptors(wire, &plan->open);
	wire_strings(wire, &plan->lock_files);
	wire_optional_text(wire, &plan->argv0);
	wire_optional_text(wire, &plan->hostname);
	wire_optional_text(wire, &plan->exec_label);
	wire_optional_text(wire, &plan->file_label);
	FOR_EACH(inode, fields->namespaces)
		wire_u64(wire, inode);
	if (plan->namespaces & ~(SHAREABLE | CLONE_NEWUSER | CLONE_NEWCGROUP | CLONE_NEWNS))
		wire->status = -EBADMSG;
}

static const struct message_type types[] = {
	[MESSAGE_PLAN] = { carry_plan },
	[MESSAGE_DESCRIPTORS] = { NULL, CHANNEL_FDS_MAX },
};
static const struct protocol protocol = PROTOCOL(types, LAUNCHER_BYTES_MAX);

static bool
has_overlay(const struct bwrap_plan *plan)
{
	FOR_EACH_IN(step, plan->steps)
		if (step->kind >= STEP_LAYER && step->kind <= STEP_OVERLAY)
			return true;
	return false;
}

/*
 * Where user namespaces are denied, the helper must give its caller neither a capability nor the
 * kernel code that only a capability reaches.
 */
int
bwrap_check_for_helper(const struct sandbox_plan *plan, const struct bwrap_plan *bwrap)
{
	const struct {
		bool asked;
		const char *option, *reason;
	} rules[] = {
		{ bwrap->capabilities != 0, "--cap-add", "no command gets a capability from it" },
		{ bwrap->fds[BWRAP_FD_USERNS] >= 0, "--userns", OWN_NAMESPACE },
		{ bwrap->fds[BWRAP_FD_USERNS2] >= 0, "--userns2", OWN_NAMESPACE },
		{ bwrap->traits & BWRAP_MAPPED_OUTSIDE, "--userns-block-fd", OWN_NAMESPACE },
		{ bwrap->fds[BWRAP_FD_PIDNS] >= 0, "--pidns",
		  "it belongs to another user namespace" },
		{ has_overlay(bwrap),
		  "an overlay (--overlay-src, --overlay, --tmp-overlay, --ro-overlay)",
		  "it would open the kernel's overlayfs to the caller" },
		{ bwrap->exec_label, "--exec-label", OWN_LABEL },
		{ bwrap->file_label, "--file-label", OWN_LABEL },
	};

	FOR_EACH(rule, rules)
		if (rule->asked)
			return error_set(-EPERM,
					 "%s is refused through Osabox's helper: %s. Leave it out.",
					 rule->option, rule->reason);
	if (plan->uid != geteuid() || plan->gid != getegid())
		return error_set(-EPERM, "through the helper, a command has its caller's ids and "
					 "no others. Leave out --uid and --gid.");
	/* Or it would be done to the host's, if the kernel let it. */
	if ((bwrap->hostname && !(bwrap->namespaces & CLONE_NEWUTS)) ||
	    (plan_has_limits(plan) && !(bwrap->namespaces & CLONE_NEWPID)))
		return error_set(-EINVAL, "the plan lacks a namespace that it needs.");
	return 0;
}

/* If the builder has hung up, its reason is waiting to be read. */
int
bwrap_send(int connection, const void *data)
{
	struct fields fields = { .plan = *(const struct bwrap_plan *)data };
	const struct descriptors *open = &fields.plan.open;

	FOR_EACH(kind, bwrap_namespaces)
		fields.namespaces[kind - bwrap_namespaces] = bwrap_namespace_inode(kind);
	if (channel_send(connection, &protocol, MESSAGE_PLAN, &fields, NULL) == -EMSGSIZE)
		return error_set(-EMSGSIZE,
				 "the mounts are too much for the helper, which takes %d bytes.",
				 LAUNCHER_BYTES_MAX);
	for (size_t sent = 0; sent < open->count;) {
		int fds[CHANNEL_FDS_MAX];

		FOR_EACH(fd, fds)
			*fd = sent < open->count ? open->items[sent++] : -1;
		channel_send(connection, &protocol, MESSAGE_DESCRIPTORS, NULL, fds);
	}
	return 0;
}

/* The command would get the builder's in place of its caller's. */
static int
check_shared_namespaces(const struct fields *fields)
{
	FOR_EACH(kind, bwrap_namespaces)
		if ((kind->flag & SHAREABLE & ~fields->plan.namespaces) &&
		    bwrap_namespace_inode(kind) != fields->namespaces[kind - bwrap_namespaces])
			return error_set(
				-EPERM,
				"through Osabox's helper the command would share the host's "
				"namespace, which is not its caller's. Add --unshare-%s.",
				kind->name);
	return 0;
}

static int
receive(int connection, unsigned type, struct message *message, struct fields *fields)
{
	int status = channel_receive(connection, &protocol, message, fields,
				     clock_deadline(RECEIVE_TIMEOUT_MS));

	if (status < 0 || message->type != type)
		return error_set(-EBADMSG, "the plan is malformed.");
	return 0;
}

static int
receive_descriptors(int connection, struct arena *arena, struct bwrap_plan *plan)
{
	if (plan->open.count > DESCRIPTORS_MAX + STREAM_COUNT)
		return error_set(-EBADMSG, "the helper passes on %d descriptors at most.",
				 DESCRIPTORS_MAX);
	/* They keep their numbers, however high. The command gets the caller's limit back. */
	fd_raise_limit();
	while (plan->received.count < plan->open.count) {
		AUTO_MESSAGE struct message message = { 0 };
		size_t count = MIN(plan->open.count - plan->received.count, CHANNEL_FDS_MAX);

		TRY(receive(connection, MESSAGE_DESCRIPTORS, &message, &(struct fields){ 0 }));
		for (size_t slot = 0; slot < count; slot++)
			if ((*ARENA_APPEND(arena, plan->received) = fd_take(&message.fds[slot])) <
			    0)
				return error_set(-EBADMSG, "the plan's descriptors are malformed.");
	}
	return 0;
}

int
bwrap_receive(int connection, struct sandbox_plan *plan, const void **data)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct fields *fields = arena_alloc(&plan->arena, sizeof(*fields));

	TRY(receive(connection, MESSAGE_PLAN, &message, fields));
	arena_adopt(&plan->arena, &message.arena);
	*data = &fields->plan;
	TRY(bwrap_check_for_helper(plan, &fields->plan));
	TRY(check_shared_namespaces(fields));
	return receive_descriptors(connection, &plan->arena, &fields->plan);
}

void
bwrap_release(const void *data)
{
	FOR_EACH_IN(fd, ((const struct bwrap_plan *)data)->received)
		fd_close(fd);
}
