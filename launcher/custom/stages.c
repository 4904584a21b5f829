/* The set-up of a custom sandbox, as a list of stages. Most do nothing unless the plan asks. */
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/custom/custom.h"
#include "launcher/native/stages.h"

static int
die_with_parent(struct setup *setup)
{
	return custom_has(setup, CUSTOM_DIE_WITH_PARENT) || plan_has_limits(setup->plan)
		       ? init_die_with_supervisor(setup)
		       : 0;
}

static bool
has_relative_source(const struct plan *plan)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->kind == PLAN_BIND && step->source[0] != '/')
			return true;
	return false;
}

/* The builder is not in its caller's directory. */
static int
enter_callers_directory(struct setup *setup)
{
	const struct plan *plan = setup->plan;

	if (setup->within && has_relative_source(plan) && chdir(plan->workdir) < 0)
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
furnish_namespaces(struct setup *setup)
{
	const char *name = setup->plan->custom->hostname;

	if (custom_unshares(setup, CLONE_NEWNET))
		TRY(network_raise_loopback());
	if (name && sethostname(name, strlen(name)) < 0)
		return error_set(-errno, "Can't set hostname to %s: %m", name);
	return 0;
}

const char *const launcher_namespace_names[LAUNCHER_NAMESPACE_COUNT] = { "cgroup", "ipc", "mnt",
									 "net",    "pid", "uts" };

/* Nobody else could be sure to see them: we may be out of their reach, or soon gone. */
static int
note_namespaces(struct setup *setup)
{
	for (int i = 0; custom_has(setup, CUSTOM_TELL_NAMESPACES) && i < LAUNCHER_NAMESPACE_COUNT;
	     i++) {
		struct stat status;
		char path[32];

		snprintf(path, sizeof(path), "/proc/self/ns/%s", launcher_namespace_names[i]);
		setup->namespaces[i] = stat(path, &status) < 0 ? 0 : status.st_ino;
	}
	return 0;
}

/* The plan may mount no /proc, so the watch gets one of its own. */
static int
announce(struct setup *setup)
{
	if (setup->warning) {
		int proc =
			mounts_make_proc(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);

		if (proc < 0)
			return error_set(proc,
					 "cannot mount the /proc by which limits are watched: %m");
		setup->fds[NOTICE_FD_PROC] = proc;
	}
	return init_tell_started(setup);
}

static int
await_maps(struct setup *setup)
{
	return custom_has(setup, CUSTOM_MAPPED_OUTSIDE) ? init_await_supervisor(setup) : 0;
}

static int
await_word(struct setup *setup)
{
	return custom_has(setup, CUSTOM_MAPPED_OUTSIDE) ? 0 : init_await_supervisor(setup);
}

static int
block(struct setup *setup)
{
	int fd = setup->plan->custom->fds[CUSTOM_FD_BLOCK];
	char byte;

	while (fd >= 0 && read(fd, &byte, 1) < 0 && errno == EINTR)
		;
	return 0;
}

static int
change_directory(struct setup *setup)
{
	const struct plan *plan = setup->plan;
	const char *home = plan_get_variable(plan, "HOME");

	setup->directory = plan->chdir;
	if (chdir(plan->chdir) == 0)
		return 0;
	if (!custom_has(setup, CUSTOM_SEEK_DIRECTORY))
		return error_set(-errno, "Can't chdir to %s: %m", plan->chdir);
	setup->directory = home && chdir(home) == 0 ? home : "/";
	return 0;
}

static int
leave_session(struct setup *setup)
{
	return custom_has(setup, CUSTOM_NEW_SESSION) && getsid(0) != getpid()
		       ? privileges_leave_session(setup)
		       : 0;
}

static const struct stage stages[] = {
	{ die_with_parent },
	{ custom_take_descriptors },
	{ custom_map_ids },
	{ enter_callers_directory },
	{ detach },
	{ furnish_namespaces },
	{ rlimits_apply },
	{ init_warn },
	{ note_namespaces },
	{ announce },
	{ await_maps },
	{ root_build },
	{ await_word },
	{ custom_enter_last_namespace },
	{ custom_set_capabilities },
	{ die_with_parent }, /* a change of ids may have undone it */
	{ block },
	{ change_directory },
	{ leave_session },
	{ 0 },
};

void
custom_main(struct setup *setup)
{
	struct notice ending = { .kind = NOTICE_REFUSED, .value = init_set_up(setup, stages) };

	if (ending.value == 0) {
		custom_run_command(setup);
		ending = (struct notice){ .kind = NOTICE_FAILED, .value = EXIT_REFUSED };
	}
	init_report(setup, &ending);
}
