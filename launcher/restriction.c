#include "launcher/restriction.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/program.h"

/* All three at once: with only the first, the next would be the next error. */
#define CONTAINER_OPTIONS                                                                          \
	"`--security-opt seccomp=unconfined --security-opt apparmor=unconfined` and "              \
	"`--security-opt systempaths=unconfined` (Docker) or `--security-opt unmask=ALL` (podman)"

static const struct setting {
	const char *path, *denying;
	struct restriction restriction;
} settings[] = {
	{ "/proc/sys/kernel/unprivileged_userns_clone",
	  "0\n",
	  { RESTRICTION_HOST, .name = "This host denies unprivileged user namespaces "
				      "(kernel.unprivileged_userns_clone = 0)" } },
	{ "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
	  "1\n",
	  { RESTRICTION_APPARMOR, .name = "AppArmor restricts unprivileged user namespaces here "
					  "(kernel.apparmor_restrict_unprivileged_userns = 1)" } },
};

/* How the names of Docker's, podman's and containerd's AppArmor profiles start. */
static const char *const container_profiles[] = { "docker-default", "containers-default",
						  "cri-containerd" };

static const struct restriction *
find_setting(void)
{
	char value[8];

	FOR_EACH(setting, settings)
		if (geteuid() != 0 &&
		    fd_read_file(AT_FDCWD, setting->path, value, sizeof(value)) > 0 &&
		    same(value, setting->denying))
			return &setting->restriction;
	return NULL;
}

const char *
restriction_suspected(void)
{
	const struct restriction *found = find_setting();

	return found ? found->name : NULL;
}

/*
 * The kernel answers this pair of flags with EINVAL before it checks any permission. So the call
 * never makes a process, and any other error comes from a filter.
 */
static bool
filter_denies(void)
{
	return prctl(PR_GET_SECCOMP) > 0 &&
	       syscall(SYS_clone, CLONE_NEWUSER | CLONE_FS, NULL, NULL, NULL, NULL) < 0 &&
	       errno != EINVAL;
}

/* A container shows its host's settings, so its own walls are looked for first. */
struct restriction
restriction_find(void)
{
	const struct restriction *setting = find_setting();
	char profile[256];
	bool confined = fd_read_file(AT_FDCWD, "/proc/self/attr/apparmor/current", profile,
				     sizeof(profile)) > 0 &&
			!starts_with(profile, "unconfined");

	if (filter_denies())
		return (struct restriction){
			RESTRICTION_CONTAINER,
			"A seccomp filter, a container's or a service's, denies user namespaces to "
			"this process",
			"Start a container with " CONTAINER_OPTIONS
			", and a service without RestrictNamespaces=."
		};
	FOR_EACH(name, container_profiles)
		if (confined && starts_with(profile, *name))
			return (struct restriction){
				RESTRICTION_CONTAINER,
				"The container's AppArmor profile denies what a sandbox needs",
				"Start the container with " CONTAINER_OPTIONS "."
			};
	if (setting)
		return *setting;
	if (confined)
		return (struct restriction){ RESTRICTION_APPARMOR,
					     .name = "An AppArmor profile restricts unprivileged "
						     "user namespaces for this process" };
	return (struct restriction){ RESTRICTION_HOST,
				     .name = "This host denies unprivileged user namespaces" };
}

bool
restriction_has_exemption(void)
{
	return geteuid() != 0 && access(RESTRICTION_EXEMPT_PROGRAM, X_OK) == 0;
}

int
restriction_make_namespace(void)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	pid_t child;

	TRY(channel_pair(&ours, &theirs));
	child = program_start(
		&(struct program){ (const char *[]){ RESTRICTION_EXEMPT_PROGRAM, NULL },
				   .fds = { -1, theirs, STDERR_FILENO } });
	TRY(child);
	program_wait(child);
	return channel_receive_fd(ours);
}

int
restriction_explain(int code, const char *step)
{
	if (code == -EPERM || code == -EACCES) {
		error_record(code, "cannot %s: %m.", step);
		return NAMESPACES_DENIED;
	}
	if (code == -ENOSPC)
		return error_set(
			code,
			"cannot %s: a limit in /proc/sys/user/max_*_namespaces is reached. "
			"End some sandboxes, or ask the admin to raise it.",
			step);
	return error_set(code, "cannot %s: %m.", step);
}
