#include "launcher/supervisor/ahead.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/native/rest.h"

struct identity {
	dev_t device;
	ino_t inode;
};

struct ahead {
	const struct plan *model;
	struct plan built; /* holds only the steps that init has */
	int mount_table;
	size_t count;
	struct identity sources[]; /* of those that it had from the model */
};

/* An upgrade replaces files such as ld.so.cache, and a bind would go on showing the old one. */
static struct identity
identify(const struct plan_mount *step)
{
	struct stat status = { 0 };

	if (step->kind == PLAN_BIND)
		stat(step->source, &status);
	return (struct identity){ status.st_dev, status.st_ino };
}

struct ahead *
ahead_note(const struct plan *model)
{
	size_t count = plan_settled_steps(model);
	struct ahead *ahead = must(malloc(sizeof(*ahead) + count * sizeof(ahead->sources[0])));

	ahead->model = model;
	ahead->mount_table = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
	ahead->count = count;
	plan_init_settled(&ahead->built, model);
	for (size_t i = 0; i < count; i++)
		ahead->sources[i] = identify(&model->mounts.items[i]);
	return ahead;
}

static bool
same_step(const struct plan_mount *a, const struct plan_mount *b)
{
	return a->kind == b->kind && a->flags == b->flags && a->mode == b->mode &&
	       a->size == b->size && same(a->source, b->source) && same(a->target, b->target);
}

/* The timeout and work_size are watched from the command's start, and so may differ. */
static bool
same_walls(const struct plan *a, const struct plan *b)
{
	static const enum limit held[] = { LIMIT_MEMORY, LIMIT_CPUS, LIMIT_TASKS };

	FOR_EACH(limit, held)
		if (a->limits[*limit] != b->limits[*limit])
			return false;
	return a->engine == b->engine && a->rung == b->rung && a->uid == b->uid &&
	       a->gid == b->gid && a->listen == b->listen &&
	       a->require_cgroup == b->require_cgroup && !a->custom && !b->custom;
}

bool
ahead_extend(struct ahead *ahead, int channel, const struct plan *plan, bool last)
{
	size_t had = ahead->built.mounts.count;

	if (!same_walls(ahead->model, plan) || plan->mounts.count < had)
		return false;
	for (size_t i = 0; i < had; i++)
		if (!same_step(&ahead->built.mounts.items[i], &plan->mounts.items[i]))
			return false;
	if (rest_send(channel, plan, had, last) < 0)
		return false;
	for (size_t i = had; i < plan->mounts.count; i++)
		plan_add_mount(&ahead->built, plan->mounts.items[i]);
	return true;
}

bool
ahead_is_fresh(const struct ahead *ahead)
{
	struct pollfd change = { .fd = ahead->mount_table, .events = POLLPRI };

	for (size_t i = 0; i < ahead->count; i++) {
		struct identity now = identify(&ahead->model->mounts.items[i]);

		if (now.device != ahead->sources[i].device || now.inode != ahead->sources[i].inode)
			return false;
	}
	/* The work directory comes from a copy of the host's mounts, which must still be true. */
	return change.fd >= 0 && poll(&change, 1, 0) == 0;
}

void
ahead_free(struct ahead *ahead)
{
	if (!ahead)
		return;
	fd_close(&ahead->mount_table);
	plan_free(&ahead->built);
	free(ahead);
}
