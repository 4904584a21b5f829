/* The options that fill the root. Each appends its steps to the plan, so their order holds. */
#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

#include "bwrap/options/bwrap.h"

#define USUAL_MODE 0755
#define NO_MODE 0 /* so its parents are the owner's alone, as in bwrap */
#define LARGEST_MODE 07777
#define DEVICE_FLAGS (PLAN_WRITABLE | PLAN_DEVICE)

static const char *const devices[] = { "null", "zero", "full", "random", "urandom", "tty" };

static const struct {
	const char *name, *to;
} device_links[] = {
	{ "stdin", "/proc/self/fd/0" },  { "stdout", "/proc/self/fd/1" },
	{ "stderr", "/proc/self/fd/2" }, { "fd", "/proc/self/fd" },
	{ "core", "/proc/kcore" },       { "ptmx", "pts/ptmx" },
};

/* Those that bubblewrap covers if they can be written. The directory "sys" never can. */
static const char *const guarded[] = { "sys", "sysrq-trigger", "irq", "bus" };

static const char *
absolute(struct bwrap *bwrap, const char *path)
{
	size_t length = strlen(path);

	while (length > 0 && path[length - 1] == '/')
		length--;
	return arena_printf(&bwrap->arena, "%s%.*s", length && path[0] == '/' ? "" : "/",
			    (int)length, path);
}

static const char *
below(struct bwrap *bwrap, const char *directory, const char *name)
{
	directory = absolute(bwrap, directory);
	return arena_printf(&bwrap->arena, "%s/%s", same(directory, "/") ? "" : directory, name);
}

/* Returns the step, for the caller to amend before it adds another. */
static struct step *
add(struct bwrap *bwrap, enum step_kind kind, uint32_t flags, const char *source,
    const char *target)
{
	struct step *step = ARENA_APPEND(&bwrap->arena, bwrap->plan.steps);

	*step = (struct step){ kind,
			       flags,
			       NO_MODE,
			       .size = LIMIT_NONE,
			       .source = arena_copy(&bwrap->arena, source ?: ""),
			       .target = absolute(bwrap, target) };
	return step;
}

/* Takes what --perms or --size left for this option. */
static uint64_t
use_up(uint64_t *pending, uint64_t fallback)
{
	uint64_t value = *pending;

	*pending = BWRAP_UNSET;
	return value == BWRAP_UNSET ? fallback : value;
}

static int
parse_mode(const struct use *use, uint64_t *mode)
{
	char *end;
	unsigned long value = strtoul(use->operands[0], &end, 8);

	if (end == use->operands[0] || *end || value > LARGEST_MODE)
		return error_set(-EINVAL, "%s takes an octal argument <= 07777", use->name);
	*mode = value;
	return 0;
}

int
take_perms(struct bwrap *bwrap, const struct use *use)
{
	if (bwrap->perms != BWRAP_UNSET)
		return error_set(-EINVAL, "--perms given twice for the same action");
	return parse_mode(use, &bwrap->perms);
}

int
take_size(struct bwrap *bwrap, const struct use *use)
{
	const char *text = use->operands[0];
	uint64_t size;
	char *end;

	if (bwrap->size != BWRAP_UNSET)
		return error_set(-EINVAL, "--size given twice for the same action");
	errno = 0;
	size = strtoull(text, &end, 0);
	if (!isdigit((unsigned char)text[0]) || *end || errno || size == 0)
		return error_set(-EINVAL, "--size takes a non-zero number of bytes");
	if (size > INT64_MAX)
		return error_set(-EINVAL, "--size (for tmpfs) is limited to %" PRId64, INT64_MAX);
	bwrap->size = size;
	return 0;
}

int
take_bind(struct bwrap *bwrap, const struct use *use)
{
	add(bwrap, STEP_BIND, use->detail, use->operands[0], use->operands[1]);
	return 0;
}

int
take_bind_fd(struct bwrap *bwrap, const struct use *use)
{
	const char *source;
	int fd;

	TRY(parse_fd(use->operands[0], &fd));
	source = arena_printf(&bwrap->arena, "/proc/self/fd/%d", fd);
	add(bwrap, STEP_BIND, use->detail | STEP_FROM_FD, source, use->operands[1])->fd = fd;
	return 0;
}

int
take_remount(struct bwrap *bwrap, const struct use *use)
{
	add(bwrap, STEP_READ_ONLY, 0, NULL, use->operands[0]);
	return 0;
}

int
take_layer(struct bwrap *bwrap, const struct use *use)
{
	strings_add(&bwrap->arena, &bwrap->layers, use->operands[0]);
	return 0;
}

static int
add_layers(struct bwrap *bwrap, const struct use *use, const char *target)
{
	bool writable = use->detail & PLAN_WRITABLE;

	if (bwrap->layers.count < (writable ? 1 : 2))
		return error_set(-EINVAL, "%s requires at least %s --overlay-src", use->name,
				 writable ? "one" : "two");
	FOR_EACH_IN(layer, bwrap->layers)
		add(bwrap, STEP_LAYER, 0, *layer, target);
	bwrap->layers = (struct strings){ 0 };
	return 0;
}

int
take_overlay(struct bwrap *bwrap, const struct use *use)
{
	const char *target = use->operands[2];

	TRY(add_layers(bwrap, use, target));
	add(bwrap, STEP_UPPER, PLAN_WRITABLE, use->operands[0], target);
	add(bwrap, STEP_WORK, PLAN_WRITABLE, use->operands[1], target);
	add(bwrap, STEP_OVERLAY, use->detail, NULL, target);
	return 0;
}

int
take_unkept_overlay(struct bwrap *bwrap, const struct use *use)
{
	TRY(add_layers(bwrap, use, use->operands[0]));
	add(bwrap, STEP_OVERLAY, use->detail, NULL, use->operands[0]);
	return 0;
}

int
take_proc(struct bwrap *bwrap, const struct use *use)
{
	add(bwrap, STEP_PROC, PLAN_WRITABLE | PLAN_NO_EXEC, NULL, use->operands[0]);
	FOR_EACH(name, guarded)
		add(bwrap, STEP_GUARD, 0, NULL, below(bwrap, use->operands[0], *name));
	return 0;
}

int
take_dev(struct bwrap *bwrap, const struct use *use)
{
	const char *dev = use->operands[0];
	const char *console = ttyname(STDOUT_FILENO);

	add(bwrap, STEP_TMPFS, PLAN_WRITABLE | STEP_CLOSED_PARENTS, NULL, dev)->mode = USUAL_MODE;
	FOR_EACH(name, devices)
		add(bwrap, STEP_BIND, DEVICE_FLAGS, below(bwrap, "/dev", *name),
		    below(bwrap, dev, *name));
	FOR_EACH(link, device_links)
		add(bwrap, STEP_SYMLINK, 0, link->to, below(bwrap, dev, link->name));
	add(bwrap, STEP_DIRECTORY, 0, NULL, below(bwrap, dev, "shm"))->mode = USUAL_MODE;
	add(bwrap, STEP_DEVPTS, DEVICE_FLAGS | PLAN_NO_EXEC, NULL, below(bwrap, dev, "pts"));
	if (console)
		add(bwrap, STEP_BIND, DEVICE_FLAGS, console, below(bwrap, dev, "console"));
	return 0;
}

int
take_tmpfs(struct bwrap *bwrap, const struct use *use)
{
	struct step *step = add(bwrap, STEP_TMPFS, PLAN_WRITABLE, NULL, use->operands[0]);

	step->mode = use_up(&bwrap->perms, USUAL_MODE);
	step->size = use_up(&bwrap->size, LIMIT_NONE);
	return 0;
}

int
take_mqueue(struct bwrap *bwrap, const struct use *use)
{
	add(bwrap, STEP_MQUEUE, DEVICE_FLAGS, NULL, use->operands[0]);
	return 0;
}

int
take_directory(struct bwrap *bwrap, const struct use *use)
{
	add(bwrap, STEP_DIRECTORY, 0, NULL, use->operands[0])->mode =
		use_up(&bwrap->perms, USUAL_MODE);
	return 0;
}

static int
add_copy(struct bwrap *bwrap, const struct use *use, enum step_kind kind, uint32_t mode)
{
	struct step *step;
	int fd;

	TRY(parse_fd(use->operands[0], &fd));
	step = add(bwrap, kind, use->detail | STEP_FROM_FD, NULL, use->operands[1]);
	step->mode = use_up(&bwrap->perms, mode);
	step->fd = fd;
	return 0;
}

int
take_file(struct bwrap *bwrap, const struct use *use)
{
	return add_copy(bwrap, use, STEP_FILE, 0666);
}

int
take_data(struct bwrap *bwrap, const struct use *use)
{
	return add_copy(bwrap, use, STEP_DATA, 0600);
}

int
take_symlink(struct bwrap *bwrap, const struct use *use)
{
	add(bwrap, STEP_SYMLINK, 0, use->operands[0], use->operands[1]);
	return 0;
}

int
take_chmod(struct bwrap *bwrap, const struct use *use)
{
	uint64_t mode;

	TRY(parse_mode(use, &mode));
	add(bwrap, STEP_CHMOD, 0, NULL, use->operands[1])->mode = mode;
	return 0;
}

/* Only the owner of a pid namespace may mount its /proc, so the caller's is bound instead. */
void
mounts_settle(struct bwrap_plan *plan)
{
	if (plan->namespaces & CLONE_NEWPID || plan->fds[BWRAP_FD_PIDNS] >= 0)
		return;
	FOR_EACH_IN(step, plan->steps) {
		if (step->kind == STEP_PROC) {
			step->kind = STEP_BIND;
			step->flags = PLAN_WRITABLE;
			step->source = "/proc";
		}
	}
}
