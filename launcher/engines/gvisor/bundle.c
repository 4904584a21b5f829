/*
 * The OCI bundle. Its root is the plan's tree, whole and read-only. gVisor then mounts its own
 * /proc, /dev and scratch directories, and a second view of each bind that is writable or that
 * one of those would cover.
 */
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "launcher/engines/gvisor/parts.h"
#include "launcher/init/init.h"
#include "launcher/init/listeners.h"
#include "launcher/mounts/root.h"
#include "plan/json.h"

struct bundle {
	struct setup *setup;
	struct mount_tree tree;
	json_t *mounts;
};

/* The host's own /proc and devices must not be in a tree that gVisor can walk. */
static bool
is_gvisors_own(const struct plan_mount *step)
{
	return step->kind == PLAN_PROC || (step->flags & PLAN_DEVICE);
}

static int
fill_tree(struct bundle *bundle)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct sandbox_plan plan = *bundle->setup->plan;

	plan.mounts.items = NULL;
	plan.mounts.count = 0;
	FOR_EACH_IN(step, bundle->setup->plan->mounts)
		if (!is_gvisors_own(step))
			*ARENA_APPEND(&arena, plan.mounts) = *step;
	*ARENA_APPEND(&arena, plan.mounts) =
		(struct plan_mount){ PLAN_BIND, .source = place_program(&arena, INIT_PROGRAM),
				     .target = INIT_PATH };
	TRY(root_plant(&bundle->tree));
	return root_add_steps(&bundle->tree, &plan, bundle->setup->roots);
}

static int
open_named_socket(const struct plan_port *port, void *context)
{
	struct mount_tree *tree = context;

	return tree_listen(
		tree, arena_printf(&tree->arena, GVISOR_NAMED_SOCKET, port->address, port->port));
}

static int
open_sockets(struct bundle *bundle)
{
	int *fds = bundle->setup->fds, ends[2];

	if (bundle->setup->plan->listen) {
		fds[SANDBOX_FD_PROXY_SOCKET] = fd_take(&bundle->tree.socket);
		TRY(fds[SANDBOX_FD_PROXY_PORT] = tree_listen(&bundle->tree, GVISOR_PORT_SOCKET));
		TRY(fds[SANDBOX_FD_HTTPS_PORT] = tree_listen(&bundle->tree, GVISOR_HTTPS_SOCKET));
		TRY(listeners_queue(bundle->setup, open_named_socket, &bundle->tree));
		if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) < 0)
			return -errno;
		fds[SANDBOX_FD_RESOLVER] = ends[0];
		bundle->setup->resolver = ends[1];
	}
	return tree_listen(&bundle->tree, GVISOR_INIT_SOCKET);
}

static int
attach_at(int mount, const char *path, bool directory)
{
	TRY(path_make_entry(AT_FDCWD, path, directory ? S_IFDIR | 0700 : S_IFREG | 0600));
	return mount_attach(mount, AT_FDCWD, path);
}

static int
move_tree(struct bundle *bundle)
{
	TRY(root_seal(&bundle->tree));
	if (mount("bundle", BUNDLE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
		return -errno;
	return attach_at(bundle->tree.root, BUNDLE "/root", true);
}

static int
add_mount(struct bundle *bundle, const struct plan_mount *step, const char *type,
	  const char *source, const char *first, const char *second)
{
	json_t *mount = json_pack("{ss ss ss s[ssss*s*]}", "destination", step->target, "type",
				  type, "source", source, "options", "nosuid",
				  step->flags & PLAN_WRITABLE ? "rw" : "ro",
				  step->flags & PLAN_NO_EXEC ? "noexec" : "nodev", first, second);

	/* A bundle is JSON, in which a path must be UTF-8. */
	return json_array_append_new(bundle->mounts, mount) < 0 ? -EILSEQ : 0;
}

/* runsc would follow a path's symlinks on the host. So it gets one that has none. */
static int
add_view(struct bundle *bundle, const struct plan_mount *step)
{
	const char *path = arena_printf(&bundle->tree.arena, BUNDLE "/view-%zu",
					json_array_size(bundle->mounts));
	AUTO_CLOSE int fd = tree_lookup(&bundle->tree, step->target, 0, 0);
	AUTO_CLOSE int view = -1;
	struct stat status;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd; /* it was optional, or a later step covers it */
	if (fstat(fd, &status) < 0)
		return -errno;
	view = mount_copy(fd, 0);
	TRY(view);
	TRY(attach_at(view, path, S_ISDIR(status.st_mode)));
	return add_mount(bundle, step, "bind", path, "rbind", NULL);
}

static int
add_scratch(struct bundle *bundle, const struct plan_mount *step)
{
	struct arena *arena = &bundle->tree.arena;

	return add_mount(
		bundle, step, "tmpfs", "tmpfs", arena_printf(arena, "mode=%o", step->mode),
		step->size == LIMIT_NONE ? NULL : arena_printf(arena, "size=%" PRIu64, step->size));
}

static bool
needs_view(const struct sandbox_plan *plan, const struct plan_mount *step)
{
	if (step->kind != PLAN_BIND || is_gvisors_own(step))
		return false;
	FOR_EACH_IN(other, plan->mounts)
		if (other->kind == PLAN_TMPFS && path_is_within(step->target, other->target))
			return true;
	return step->flags & PLAN_WRITABLE;
}

static int
add_mounts(struct bundle *bundle)
{
	const struct sandbox_plan *plan = bundle->setup->plan;

	/* In place of gVisor's sysfs. */
	TRY(add_mount(bundle, &(struct plan_mount){ .target = "/sys" }, "tmpfs", "tmpfs", NULL,
		      NULL));
	FOR_EACH_IN(step, plan->mounts) {
		int status = step->kind == PLAN_TMPFS ? add_scratch(bundle, step)
			     : needs_view(plan, step) ? add_view(bundle, step)
						      : 0;

		if (status < 0)
			return error_set(status, "cannot show %s to gVisor: %m.%s", step->target,
					 status == -EILSEQ ? " Give it a name in UTF-8." : "");
	}
	return 0;
}

/* The command, its variables and its directory go to init over the channel. */
static int
write_config(const struct bundle *bundle)
{
	AUTO_JSON json_t *needs =
		json_pack("[ssssss]", "CAP_CHOWN", "CAP_NET_ADMIN", "CAP_SYS_ADMIN", "CAP_SETFCAP",
			  "CAP_NET_BIND_SERVICE", "CAP_DAC_OVERRIDE");
	AUTO_JSON json_t *config = json_pack(
		"{ss ss s{ss sb} sO s{sb ss s[ss] s{si si} s{sO sO sO}}}", "ociVersion", "1.0.2",
		"hostname", PLAN_HOSTNAME, "root", "path", BUNDLE "/root", "readonly", true,
		"mounts", bundle->mounts, "process", "terminal", bundle->setup->terminal >= 0,
		"cwd", "/", "args", INIT_PATH, GVISOR_INIT_SOCKET, "user", "uid", 0, "gid", 0,
		"capabilities", "bounding", needs, "effective", needs, "permitted", needs);

	return json_dump_file(config, BUNDLE "/config.json", 0) < 0 ? -errno : 0;
}

/* runsc looks its children up there, so it must be that of our pid namespace. */
static int
renew_proc(void)
{
	AUTO_CLOSE int proc = mount_make_proc(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	int status = proc < 0 ? proc : mount_attach(proc, AT_FDCWD, "/proc");

	if (status < 0)
		return error_set(status, "cannot mount a fresh /proc: %m.%s",
				 status == -EPERM ? MOUNT_COVERED_PROC : "");
	return 0;
}

static int
make(struct bundle *bundle)
{
	AUTO_CLOSE int listener = -1;
	int status;

	TRY(fill_tree(bundle));
	listener = open_sockets(bundle);
	status = listener < 0 ? listener : move_tree(bundle);
	if (status < 0)
		return error_set(status, "cannot make gVisor's bundle: %m.");
	TRY(renew_proc());
	TRY(add_mounts(bundle));
	status = write_config(bundle);
	return status < 0 ? error_set(status, "cannot write gVisor's bundle: %m.")
			  : fd_take(&listener);
}

int
bundle_make(struct setup *setup)
{
	AUTO_JSON json_t *mounts = json_array();
	struct bundle bundle = { setup, TREE_EMPTY, mounts };
	int status = make(&bundle);

	tree_release(&bundle.tree);
	return status;
}
