/* Most of its stages do nothing unless the plan asks. */
#include "bwrap/init.h"

#include <sys/mount.h>
#include <unistd.h>

#include "bwrap/command.h"
#include "bwrap/descriptors.h"
#include "bwrap/identity.h"
#include "bwrap/root.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"
#include "launcher/mounts/mount.h"

static int
die_with_parent(struct setup *setup)
{
	return bwrap_has(setup, BWRAP_DIE_WITH_PARENT) || plan_has_limits(setup->plan)
		       ? init_die_with_supervisor(setup)
		       : 0;
}

static bool
has_relative_source(const struct bwrap_plan *plan)
{
	FOR_EACH_IN(step, plan->steps)
		if (step->kind == STEP_BIND && step->source[0] != '/')
			return true;
	return false;
}

/* The builder is not in its caller's directory. */
static int
enter_callers_directory(struct setup *setup)
{
	const struct sandbox_plan *plan = setup->plan;

	if (setup->within && has_relative_source(bwrap_plan_of(setup)) && chdir(plan->workdir) < 0)
		return error_set(-errno, "the helper cannot enter the current directory: %m. Give "
					 "each source an absolute path.");
	return 0;
}

/* The builder is not in its caller's session. And in ours, the command could stop its own watch. */
static int
detach(struct setup *setup)
{
	if (!setup->within && !plan_has_limits(setup->plan))
		return 0;
	TRY(privileges_leave_session(setup));
	return streams_replace_terminal(setup);
}

static int
set_up_namespaces(struct setup *setup)
{
	const char *name = bwrap_plan_of(setup)->hostname;

	if (bwrap_unshares(setup, CLONE_NEWNET))
		TRY(namespaces_raise_loopback());
	if (name && sethostname(name, strlen(name)) < 0)
		return error_set(-errno, "Can't set hostname to %s: %m", name);
	return 0;
}

/* Nobody else could be sure to see them: we may be out of their reach, or soon gone. */
static int
note_namespaces(struct setup *setup)
{
	for (int i = 0; bwrap_has(setup, BWRAP_TELL_NAMESPACES) && i < NAMESPACE_KINDS; i++)
		setup->namespaces[i] = bwrap_namespace_inode(&bwrap_namespaces[i]);
	return 0;
}

/* The plan may mount no /proc, so the watch gets one of its own. */
static int
report_ready(struct setup *setup)
{
	if (setup->warning) {
		int proc =
			mount_make_proc(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);

		if (proc < 0)
			return error_set(proc,
					 "cannot mount the /proc by which limits are watched: %m");
		setup->fds[SANDBOX_FD_PROC] = proc;
	}
	return init_report_ready(setup);
}

/* The command has its streams already, among the caller's other descriptors. */
static int
await_command(struct setup *setup)
{
	TRY(init_await_command(setup));
	TRY(init_warn(setup));
	FOR_EACH(stream, setup->inherited.streams)
		fd_close(stream);
	return init_report_started(setup);
}

/* The caller has written them by the time that the command comes. */
static int
await_maps(struct setup *setup)
{
	return bwrap_has(setup, BWRAP_MAPPED_OUTSIDE) ? await_command(setup) : 0;
}

static int
await_command_unless_here(struct setup *setup)
{
	return bwrap_has(setup, BWRAP_MAPPED_OUTSIDE) ? 0 : await_command(setup);
}

static int
block(struct setup *setup)
{
	int fd = bwrap_plan_of(setup)->fds[BWRAP_FD_BLOCK];
	char byte;

	while (fd >= 0 && read(fd, &byte, 1) < 0 && errno == EINTR)
		;
	return 0;
}

static int
change_directory(struct setup *setup)
{
	struct command_plan *command = &setup->command;
	const char *home = command_get_variable(command, "HOME"), *found = command->chdir;

	if (chdir(found) < 0) {
		if (!bwrap_has(setup, BWRAP_SEEK_DIRECTORY))
			return error_set(-errno, "Can't chdir to %s: %m", found);
		found = home && chdir(home) == 0 ? home : "/";
	}
	command_set_variable(command, "PWD", found);
	return 0;
}

static int
leave_session(struct setup *setup)
{
	return bwrap_has(setup, BWRAP_NEW_SESSION) && getsid(0) != getpid()
		       ? privileges_leave_session(setup)
		       : 0;
}

static const struct stage stages[] = {
	{ die_with_parent },
	{ bwrap_take_descriptors },
	{ bwrap_map_ids },
	{ enter_callers_directory },
	{ detach },
	{ set_up_namespaces },
	{ rlimits_apply },
	{ note_namespaces },
	{ report_ready },
	{ await_maps },
	{ bwrap_build_root },
	{ await_command_unless_here },
	{ bwrap_enter_last_namespace },
	{ bwrap_set_capabilities },
	{ die_with_parent }, /* a change of ids may have undone it */
	{ block },
	{ change_directory },
	{ leave_session },
	{ 0 },
};

void
bwrap_init_main(struct setup *setup)
{
	init_set_up(setup, stages);
	bwrap_run_command(setup);
	report_refusal(setup->channel, -ENOEXEC);
	_exit(0);
}
