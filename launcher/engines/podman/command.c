/* podman's command line, environment and configuration. None holds a word of the caller's. */

#include "base/places.h"
#include "base/program.h"
#include "launcher/engines/podman/parts.h"

#define TEXT_OF(number) #number
#define NUMBER(name) TEXT_OF(name)
#define NOBODY NUMBER(PLAN_NOBODY)

#define CONFIGURATION PODMAN_HOME "/containers.conf"
#define STORAGE_CONFIGURATION PODMAN_HOME "/storage.conf"

/* These stand in for the host's and the user's, which could add hooks, devices and mounts. */
const struct podman_file podman_files[] = {
	{ CONFIGURATION, "[containers]\n"
			 "default_sysctls = []\n"
			 "[engine]\n"
			 "lock_type = 'file'\n"
			 "[network]\n"
			 "network_config_dir = '" PODMAN_EMPTY "'\n" },
	{ STORAGE_CONFIGURATION, "[storage]\n"
				 "driver = 'vfs'\n"
				 "graphroot = '" PODMAN_HOME "/store'\n"
				 "runroot = '" PODMAN_HOME "/state'\n" },
	{ 0 },
};

static const char *const variables[] = {
	"PATH=" PLAN_PATH,
	"HOME=" PODMAN_HOME,
	"TMPDIR=" PODMAN_HOME,
	"XDG_RUNTIME_DIR=" PODMAN_HOME,
	"CONTAINERS_CONF=" CONFIGURATION,
	"CONTAINERS_STORAGE_CONF=" STORAGE_CONFIGURATION,
};

static const char *const options[] = {
	"--root=" PODMAN_HOME "/store",
	"--runroot=" PODMAN_HOME "/state",
	"--tmpdir=" PODMAN_HOME "/tmp",
	"--storage-driver=vfs",
	"--cgroup-manager=cgroupfs",
	"--events-backend=none",
	"--hooks-dir=" PODMAN_EMPTY,
	"--default-mounts-file=/dev/null",

	"run",
	"--detach",
	"--rm",
	"--pull=never",
	"--preserve-fds=1",
	"--log-driver=none",
	"--sdnotify=ignore",
	"--systemd=false",

	"--network=none",
	"--ipc=private",
	"--cgroupns=private",
	"--hostname=" PLAN_HOSTNAME,
	"--read-only",
	"--read-only-tmpfs=false",
	"--cap-drop=ALL",
	"--security-opt=no-new-privileges",
	"--security-opt=apparmor=unconfined", /* root's podman would load a profile for good */
	"--security-opt=label=disable",       /* the caller's files have no container's label */
	"--uidmap=" NOBODY ":0:1",            /* 0 is the caller */
	"--gidmap=" NOBODY ":0:1",
	"--user=" NOBODY ":" NOBODY,

	/* The plan has all of these. */
	"--cgroups=disabled",
	"--ulimit=host",
	"--no-hosts",
	"--passwd=false",
	"--http-proxy=false",
	"--unsetenv-all",
};

/* Not by the caller's PATH, which may lead to a directory that an earlier command wrote. */
static int
find_program(struct arena *arena, const char *name, const char **path)
{
	*path = program_find_system(arena, name);
	if (*path)
		return 0;
	return error_set(-ENOENT,
			 "`engine = podman` needs %s, which is not in " PROGRAM_SYSTEM_PATH
			 ". Install it with `sudo apt-get install podman crun`.",
			 name);
}

/* As under `podman unshare`: it then makes no namespace for itself, and no pause process. */
static void
add_rootless_variables(struct arena *arena, struct strings *list)
{
	strings_add(arena, list, "_CONTAINERS_USERNS_CONFIGURED=done");
	strings_add(arena, list, arena_printf(arena, "_CONTAINERS_ROOTLESS_UID=%u", geteuid()));
	strings_add(arena, list, arena_printf(arena, "_CONTAINERS_ROOTLESS_GID=%u", getegid()));
}

int
podman_command_make(struct arena *arena, const struct sandbox_plan *plan,
		    struct podman_command *command)
{
	struct strings *argv = &command->argv, *environment = &command->environment;
	const char *podman = NULL, *crun = NULL;

	TRY(find_program(arena, "podman", &podman));
	TRY(find_program(arena, "crun", &crun));
	strings_add(arena, argv, podman);
	strings_add(arena, argv, arena_printf(arena, "--runtime=%s", crun));
	FOR_EACH(option, options)
		strings_add(arena, argv, *option);
	/* Without a profile, init loads the filter that the native engine has. */
	strings_add(arena, argv,
		    plan->seccomp ? "--security-opt=seccomp=" PODMAN_PROFILE
				  : "--security-opt=seccomp=unconfined");
	strings_add(arena, argv, "--rootfs");
	strings_add(arena, argv, PODMAN_ROOT);
	strings_add(arena, argv, PODMAN_INIT);

	FOR_EACH(variable, variables)
		strings_add(arena, environment, *variable);
	if (geteuid() != 0)
		add_rootless_variables(arena, environment);
	return 0;
}
