#include "launcher/restriction.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/message.h"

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

static _Noreturn void
become_exempt_program(int socket)
{
	int status;

	if (dup2(socket, STDOUT_FILENO) >= 0 && fcntl(STDOUT_FILENO, F_SETFD, 0) == 0)
		execve(RESTRICTION_EXEMPT_PROGRAM, (char *[]){ RESTRICTION_EXEMPT_PROGRAM, NULL },
		       (char *[]){ NULL });
	status = -errno;
	message_send(socket, &status, sizeof(status), NULL);
	_exit(EXIT_FAILURE);
}

int
restriction_make_namespace(void)
{
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	struct message_fds fds = { 0 };
	int ends[2], status = 0;
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	ours = ends[0];
	theirs = ends[1];
	child = fork();
	if (child < 0)
		return -errno;
	if (child == 0)
		become_exempt_program(theirs);
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	message_receive(ours, &status, sizeof(status), &fds, MSG_DONTWAIT);
	if (fds.count == 1)
		return fds.items[0];
	message_fds_close(&fds);
	return status < 0 ? status : -EBADMSG;
}
