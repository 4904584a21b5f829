#include "launcher/supervisor/spare.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "plan/ports.h"

struct identity {
	dev_t device;
	ino_t inode;
};

struct spare {
	const struct sandbox_plan *model;
	int mount_table;
	size_t count;
	struct identity sources[]; /* of its early steps */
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

struct spare *
spare_note(const struct sandbox_plan *model)
{
	size_t count = plan_early_steps(model);
	struct spare *spare = must(malloc(sizeof(*spare) + count * sizeof(spare->sources[0])));

	spare->model = model;
	spare->mount_table = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
	spare->count = count;
	for (size_t i = 0; i < count; i++)
		spare->sources[i] = identify(&model->mounts.items[i]);
	return spare;
}

static bool
same_step(const struct plan_mount *a, const struct plan_mount *b)
{
	return a->kind == b->kind && a->flags == b->flags && a->mode == b->mode &&
	       a->size == b->size && same(a->source, b->source) && same(a->target, b->target);
}

/* The timeout and work_size are watched from the command's start, and so may differ. */
bool
spare_fits(const struct spare *spare, const struct sandbox_plan *plan)
{
	static const enum limit held[] = { LIMIT_MEMORY, LIMIT_CPUS, LIMIT_TASKS };
	const struct sandbox_plan *model = spare->model;

	FOR_EACH(limit, held)
		if (model->limits[*limit] != plan->limits[*limit])
			return false;
	for (size_t i = 0; i < spare->count; i++)
		if (i == plan->mounts.count ||
		    !same_step(&model->mounts.items[i], &plan->mounts.items[i]))
			return false;
	return model->engine == plan->engine && model->rung == plan->rung &&
	       model->uid == plan->uid && model->gid == plan->gid &&
	       model->listen == plan->listen && plan_same_ports(model, plan) &&
	       model->require_cgroup == plan->require_cgroup;
}

bool
spare_is_fresh(const struct spare *spare)
{
	for (size_t i = 0; i < spare->count; i++) {
		struct identity now = identify(&spare->model->mounts.items[i]);

		if (now.device != spare->sources[i].device || now.inode != spare->sources[i].inode)
			return false;
	}
	/* The work directory comes from a copy of the host's mounts, which must still be true. */
	return spare->mount_table >= 0 && !fd_await(spare->mount_table, POLLPRI, 0);
}

void
spare_free(struct spare *spare)
{
	if (spare)
		fd_close(&spare->mount_table);
	free(spare);
}
