/* A delegated scope from the user's systemd. cli/scope/main.c does the talking. */
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/program.h"
#include "base/socket.h"
#include "cgroup/internal.h"
#include "cgroup/scope.h"

/* The ways to the manager, below the user's runtime directory. The bus may have to start first. */
static const char *const doors[] = { "systemd/private", CGROUP_SCOPE_BUS };

/* Not $XDG_RUNTIME_DIR: su and cron leave it wrong or unset, and logind always puts it here. */
static const char *
find_door(struct arena *arena, const char **path)
{
	FOR_EACH(door, doors) {
		*path = arena_printf(arena, "/run/user/%u/%s", geteuid(), *door);
		if (access(*path, W_OK) == 0)
			return *door;
	}
	return NULL;
}

bool
cgroup_systemd_is_there(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path;

	return find_door(&arena, &path) != NULL;
}

int
cgroup_systemd_enter_scope(void)
{
	AUTO_BUFFER struct buffer answer = { .limit = ERROR_TEXT_MAX };
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = NULL, *door = find_door(&arena, &path), *unit;
	AUTO_CLOSE int fd = door ? socket_connect(path) : -ENOENT;
	unsigned tag = 0;
	int status = fd < 0 ? fd : getrandom(&tag, sizeof(tag), GRND_INSECURE) < 0 ? -errno : 0;

	unit = arena_printf(&arena, CGROUP_SCOPE_PREFIX "%d-%08x.scope", getpid(), tag);
	if (status == 0)
		status = program_ask((const char *[]){ place_program(&arena, CGROUP_SCOPE_PROGRAM),
						       unit, door, NULL },
				     fd, &answer);
	if (status == -ENOENT && fd >= 0)
		return error_set(
			-ENOTSUP,
			"Osabox was built without libsystemd. Build it with libsystemd-dev.");
	if (status < 0 || !same(buffer_bytes(&answer), CGROUP_SCOPE_DONE))
		return error_set(-ENOTSUP,
				 "Your systemd gave no scope (%s). See journalctl --user.",
				 status < 0 ? strerror(-status) : buffer_bytes(&answer));
	return 0;
}
