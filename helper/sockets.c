#include <libgen.h>
#include <linux/capability.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/capability.h"
#include "base/path.h"
#include "base/places.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/units.h"
#include "helper/internal.h"

#define FIRST_INHERITED 3 /* see sd_listen_fds(3) */

/* An inherited socket is that of the first row whose suffix it has. */
static const struct service services[] = {
	{ ".launch",
	  "osabox-builder",
	  CAPABILITY_BIT(CAP_SYS_ADMIN) | CAPABILITY_BIT(CAP_NET_ADMIN) |
		  CAPABILITY_BIT(CAP_NET_BIND_SERVICE) | CAPABILITY_BIT(CAP_SETPCAP),
	  { 0 } },
	{ "", "osabox", 0, { "serve", "--connection" } },
};
_Static_assert(COUNT_OF(services) <= HELPER_SOCKETS_MAX, "raise HELPER_SOCKETS_MAX");

/* Anyone may connect: a mode would go by the groups of the caller's login, which grow stale. */
static int
listen_at(struct arena *arena, const char *path)
{
	AUTO_CLOSE int directory = -1;
	mode_t mask;
	int fd;

	if (socket_address(path, &(struct sockaddr_un){ 0 }) < 0)
		return error_set(-ENAMETOOLONG, "%s is too long for a socket. Shorten --socket.",
				 path);
	directory = path_make_directory(dirname(arena_copy(arena, path)), 0755);
	if (socket_is_stale(path))
		unlink(path);
	mask = umask(0111);
	fd = socket_listen(path);
	umask(mask);
	if (fd < 0)
		return error_set(fd,
				 "cannot listen on %s: %m. Stop the osaboxd that is there, or give "
				 "another --socket.",
				 path);
	return fd;
}

static int
make_listeners(struct arena *arena, const char *path, struct sockets *sockets)
{
	FOR_EACH(service, services) {
		const char *made = arena_printf(arena, "%s%s", path, service->suffix);
		int fd = listen_at(arena, made);

		TRY(fd);
		sockets->items[sockets->count++] =
			(struct listener){ .service = service, .made = made, .fd = fd };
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
		      sockets->count < COUNT_OF(services) && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;

	FOR_EACH(service, services) {
		ssize_t stem = strlen(address.sun_path) - strlen(service->suffix);

		if (usable && stem > 0 && same(address.sun_path + stem, service->suffix)) {
			*path = arena_copy_bytes(arena, address.sun_path, stem);
			sockets->items[sockets->count++] =
				(struct listener){ .service = service, .fd = fd };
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
		listener->program = place_program(arena, listener->service->program);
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
