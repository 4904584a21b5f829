#include <libgen.h>
#include <linux/capability.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/path.h"
#include "base/places.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/units.h"
#include "helper/internal.h"

#define FIRST_INHERITED 3 /* see sd_listen_fds(3) */
#define CAPABILITY(name) (1ULL << CAP_##name)

/* An inherited socket is that of the first row whose suffix it has. */
static const struct door doors[] = {
	{ ".launch",
	  "osabox-builder",
	  CAPABILITY(SYS_ADMIN) | CAPABILITY(NET_ADMIN) | CAPABILITY(NET_BIND_SERVICE) |
		  CAPABILITY(SETPCAP),
	  { 0 } },
	{ "", "osabox", 0, { "serve", "--connection" } },
};
_Static_assert(COUNT_OF(doors) <= HELPER_DOORS_MAX, "raise HELPER_DOORS_MAX");

/* Anyone may connect: a mode would go by the groups of the caller's login, which grow stale. */
static int
listen_at(struct arena *arena, const char *path)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	AUTO_CLOSE int directory = -1;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	mode_t mask;
	int code;

	if (strlen(path) >= sizeof(address.sun_path))
		return error_set(-ENAMETOOLONG, "%s is too long for a socket. Shorten --socket.",
				 path);
	text_copy(address.sun_path, sizeof(address.sun_path), path);
	directory = path_make_directory(dirname(arena_copy(arena, path)), 0755);
	if (socket_is_stale(path))
		unlink(path);
	mask = umask(0111);
	code = bind(fd, &address, sizeof(address));
	umask(mask);
	if (code < 0 || listen(fd, SOMAXCONN) < 0)
		return error_set(-errno,
				 "cannot listen on %s: %m. Stop the osaboxd that is there, or give "
				 "another --socket.",
				 path);
	return fd_take(&fd);
}

static int
make_listeners(struct arena *arena, const char *path, struct sockets *sockets)
{
	FOR_EACH(door, doors) {
		const char *made = arena_printf(arena, "%s%s", path, door->suffix);
		int fd = listen_at(arena, made);

		TRY(fd);
		sockets->items[sockets->count++] =
			(struct listener){ .door = door, .made = made, .fd = fd };
	}
	return 0;
}

/* Sets *path to the socket's own, without the suffix. */
static int
inherit_listener(struct arena *arena, int fd, const char **path, struct sockets *sockets)
{
	struct sockaddr_un address = { 0 };
	socklen_t size = sizeof(address) - 1;
	bool usable = getsockname(fd, &address, &size) == 0 && address.sun_family == AF_UNIX &&
		      sockets->count < COUNT_OF(doors) && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;

	FOR_EACH(door, doors) {
		ssize_t stem = strlen(address.sun_path) - strlen(door->suffix);

		if (usable && stem > 0 && same(address.sun_path + stem, door->suffix)) {
			*path = arena_copy_bytes(arena, address.sun_path, stem);
			sockets->items[sockets->count++] =
				(struct listener){ .door = door, .fd = fd };
			return 0;
		}
	}
	return error_set(-EINVAL,
			 "the inherited descriptor %d is none of the sockets in osaboxd(8). "
			 "Correct ListenStream= in the socket unit.",
			 fd);
}

static uint64_t
number_in(const char *variable)
{
	const char *text = getenv(variable);
	uint64_t number;

	return text && units_parse_count(text, &number) == 0 ? number : 0;
}

static int
open_slots(const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_set(-errno, "cannot make %s: %m. Give another --socket.", path);
	fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != 0 || status.st_mode & 0077)
		return error_set(-EPERM, "%s is not a directory of root's alone. Remove it.", path);
	return fd_take(&fd);
}

/* The programs start in "/". */
static const char *
variable(struct arena *arena, const char *name, const char *path)
{
	AUTO_FREE char *here = path && *path != '/' ? getcwd(NULL, 0) : NULL;

	return path ? arena_printf(arena, "%s=%s%s%s", name, here ?: "", here ? "/" : "", path)
		    : NULL;
}

int
sockets_open(struct arena *arena, const char *path, const char *policy, struct sockets *sockets)
{
	uint64_t inherited =
		number_in("LISTEN_PID") == (uint64_t)getpid() ? number_in("LISTEN_FDS") : 0;

	for (uint64_t i = 0; i < inherited; i++)
		TRY(inherit_listener(arena, FIRST_INHERITED + (int)i, &path, sockets));
	if (inherited == 0)
		TRY(make_listeners(arena, path, sockets));
	FOR_EACH_IN(listener, *sockets) {
		listener->program = place_program(arena, listener->door->program);
		listener->variables[0] = variable(arena, "OSABOX_SOCKET", path);
		listener->variables[1] = variable(arena, "OSABOX_POLICY", policy);
	}
	sockets->slots = open_slots(arena_printf(arena, "%s.slots", path));
	return MIN(sockets->slots, 0);
}

void
sockets_close(struct sockets *sockets)
{
	for (size_t i = 0; i < sockets->count; i++) {
		struct listener *listener = &sockets->items[i];

		if (listener->made && listener->fd >= 0)
			unlink(listener->made);
		fd_close(&listener->fd);
	}
}

void
sockets_refuse(int connection, const char *message)
{
	AUTO_BUFFER struct buffer line = { .limit = 8 * ERROR_TEXT_MAX };
	AUTO_FREE char *text = text_to_utf8(message);

	buffer_printf(&line, HELPER_REFUSAL_START);
	for (const unsigned char *at = (unsigned char *)text; *at; at++)
		if (*at < ' ' || *at == '"' || *at == '\\')
			buffer_printf(&line, "\\u%04x", *at);
		else
			buffer_add(&line, at, 1);
	buffer_printf(&line, HELPER_REFUSAL_END);
	send(connection, buffer_bytes(&line), buffer_length(&line), MSG_DONTWAIT | MSG_NOSIGNAL);
}
