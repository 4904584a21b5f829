#include "base/places.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "base/account.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "config.h"

static const struct {
	const char *variable, *below_home;
} places[PLACE_COUNT] = {
	[PLACE_CONFIG] = { "XDG_CONFIG_HOME", ".config" },
	[PLACE_STATE] = { "XDG_STATE_HOME", ".local/state" },
	[PLACE_DATA] = { "XDG_DATA_HOME", ".local/share" },
};

/* A relative path would depend on the current directory, which a sandbox may have written. */
static const char *
absolute_variable(const char *name)
{
	const char *value = getenv(name);

	return value && value[0] == '/' ? value : NULL;
}

const char *
place_home(struct arena *arena)
{
	const char *home = absolute_variable("HOME");

	return home ? arena_copy(arena, home) : account_home(arena);
}

const char *
place_default_path(struct arena *arena, enum place place, const char *home)
{
	return home ? arena_printf(arena, "%s/%s/osabox", home, places[place].below_home) : NULL;
}

const char *
place_path(struct arena *arena, enum place place)
{
	const char *parent = absolute_variable(places[place].variable);

	if (parent)
		return arena_printf(arena, "%s/osabox", parent);
	return place_default_path(arena, place, place_home(arena));
}

int
place_open(enum place place)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = place_path(&arena, place);
	int fd;

	if (!path)
		return error_set(-ENOENT, "this account has no home directory. Set HOME or %s.",
				 places[place].variable);
	fd = path_make_directory(path, 0700);
	if (fd < 0)
		return error_set(fd, "cannot use %s: %m. Set %s to a directory that you can write.",
				 path, places[place].variable);
	return fd;
}

int
place_open_state(const char *name)
{
	AUTO_CLOSE int state = place_open(PLACE_STATE);
	int fd;

	TRY(state);
	fd = fd_private_directory(state, name);
	if (fd < 0)
		return error_set(fd, "cannot open `%s` in Osabox's state directory: %m.", name);
	return fd;
}

const char *
place_system_roots(void)
{
	static const char *const bundles[] = {
		"/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch, Alpine */
		"/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* to which that is a link */
		"/etc/ssl/ca-bundle.pem",                            /* openSUSE */
	};

	FOR_EACH(path, bundles)
		if (access(*path, F_OK) == 0)
			return *path;
	return bundles[0];
}

const char *
place_socket(void)
{
	const char *path = getenv("OSABOX_SOCKET");

	return path && *path ? path : PLACE_SYSTEM_RUNTIME "/osabox.sock";
}

const char *
place_program(struct arena *arena, const char *name)
{
	static const char *const nearby[] = { ".", "../libexec/osabox", "../bin", "../../bin" };
	char self[PATH_MAX] = "", found[PATH_MAX];
	const char *path;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
		const char *directory = dirname(self);

		FOR_EACH(relative, nearby) {
			path = arena_printf(arena, "%s/%s/%s", directory, *relative, name);
			if (access(path, X_OK) == 0 && realpath(path, found))
				return arena_copy(arena, found);
		}
	}
	path = arena_printf(arena, OSABOX_LIBEXECDIR "/%s", name);
	return access(path, X_OK) == 0 ? path : arena_printf(arena, OSABOX_BINDIR "/%s", name);
}
