#include "netproxy/client/process.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "netproxy/client/protocol.h"
#include "plan/wire.h"

#define PASSED (DOOR_FD_END - DOOR_FD_CHANNEL)

/* The proxy parses hostile bytes, so it learns nothing of the caller's that it does not need. */
static struct strings
environment(struct arena *arena)
{
	static const char *const needed[] = {
		"HOME=",           "XDG_CONFIG_HOME=",       "XDG_DATA_HOME=",
		"XDG_STATE_HOME=", "CREDENTIALS_DIRECTORY=", "ASAN_OPTIONS=",
		"UBSAN_OPTIONS="
	};
	struct strings kept = { 0 };

	strings_add(arena, &kept, "PATH=" PLAN_PATH);
	for (char **entry = environ; *entry; entry++)
		FOR_EACH(name, needed)
			if (starts_with(*entry, *name))
				strings_add(arena, &kept, *entry);
	return kept;
}

/* `fds` become 3 and up. They go by way of higher numbers, since one may sit in another's place. */
static void
arrange(posix_spawn_file_actions_t *actions, const int *fds, int count)
{
	int spare = DOOR_FD_END;

	for (int i = 0; i < count; i++)
		spare = MAX(spare, fds[i] + 1);
	for (int i = 0; i < count; i++)
		posix_spawn_file_actions_adddup2(actions, fds[i], spare + i);
	for (int i = 0; i < count; i++)
		posix_spawn_file_actions_adddup2(actions, spare + i, DOOR_FD_CHANNEL + i);
	posix_spawn_file_actions_addclosefrom_np(actions, DOOR_FD_CHANNEL + count);
	posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDOUT_FILENO);
}

/* In a session of its own, so that a Ctrl-C that the command survives leaves it its proxy. */
static int
spawn(const char *argument, const int *fds, int count, pid_t *pid)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *argv[] = { place_program(&arena, "osabox-proxy"), argument, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	int code;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	arrange(&actions, fds, count);
	code = posix_spawn(pid, argv[0], &actions, &attributes, (char **)argv,
			   environment(&arena).items);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code ? error_set(-code, "cannot start %s: %m. Install Osabox whole.", argv[0]) : 0;
}

static int
write_plan(const struct sandbox_plan *plan)
{
	AUTO_BUFFER struct buffer bytes = { .limit = DOOR_PLAN_MAX };
	AUTO_CLOSE int fd = memfd_create("plan", MFD_CLOEXEC);
	struct wire wire = { .buffer = &bytes };
	struct sandbox_plan copy = *plan;

	wire_egress(&wire, &copy);
	if (wire_finish(&wire) < 0)
		return error_set(-EMSGSIZE,
				 "the grants are too long for the proxy. Shorten their lists.");
	if (fd < 0 || pwrite(fd, buffer_bytes(&bytes), buffer_length(&bytes), 0) !=
			      (ssize_t)buffer_length(&bytes))
		return error_set(-errno, "cannot hand the proxy its plan: %m.");
	return fd_take(&fd);
}

int
process_start_proxy(const struct sandbox_plan *plan, const int listeners[PROXY_LISTENERS],
		    pid_t *pid)
{
	AUTO_CLOSE int file = write_plan(plan);
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	int ends[2];

	TRY(file);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(-errno, "cannot make a channel to the proxy: %m.");
	ours = ends[0];
	theirs = ends[1];
	TRY(spawn(NULL, (int[PASSED]){ theirs, file, listeners[0], listeners[1], listeners[2] },
		  PASSED, pid));
	return fd_take(&ours);
}

int
process_make_authority(void)
{
	int status = -1;
	pid_t pid;

	TRY(spawn("--make-authority", NULL, 0, &pid));
	/* With SIGCHLD ignored there is no status to have; the certificate itself then tells. */
	if (waitpid(pid, &status, 0) == pid && status != 0)
		return error_set(
			-EIO, "the proxy could not make its certificate authority; it said why.");
	return 0;
}
