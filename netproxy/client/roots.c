#include "netproxy/client/roots.h"

#include <sys/stat.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/program.h"
#include "netproxy/client/protocol.h"
#include "netproxy/tls/files.h"

#define ROOTS_MAX (2 << 20)

static int
append_file(struct buffer *roots, int directory, const char *path)
{
	AUTO_CLOSE int fd = fd_open(directory, path, O_RDONLY | O_NOCTTY, 0, 0);

	TRY(fd);
	TRY(buffer_read_all(roots, fd));
	return buffer_add(roots, "\n", 1);
}

static bool
is_unchanged_since(int state, const char *path, struct timespec then)
{
	struct stat file;

	return fstatat(state, path, &file, 0) == 0 &&
	       (file.st_ctim.tv_sec == then.tv_sec ? file.st_ctim.tv_nsec <= then.tv_nsec
						   : file.st_ctim.tv_sec < then.tv_sec);
}

/* Starting the proxy to check the authority would slow every run, so its last check counts. */
static bool
is_checked(int state)
{
	struct stat checked;
	time_t age;

	if (fstatat(state, AUTHORITY_CHECKED, &checked, 0) < 0)
		return false;
	age = time(NULL) - checked.st_mtime;
	return age >= 0 && age <= AUTHORITY_CHECK_HOLDS_S &&
	       is_unchanged_since(state, AUTHORITY_KEY, checked.st_mtim) &&
	       is_unchanged_since(state, AUTHORITY_CERTIFICATE, checked.st_mtim);
}

/* With SIGCHLD ignored there is no status to have, and reading the certificate tells instead. */
static int
make_authority(void)
{
	pid_t pid = proxy_spawn("--make-authority", -1);

	TRY(pid);
	if (program_wait(pid) > 0)
		return error_set(
			-EIO, "the proxy could not make its certificate authority; it said why.");
	return 0;
}

static int
append_authority(struct buffer *roots)
{
	AUTO_CLOSE int state = place_open(PLACE_STATE);
	int status;

	TRY(state);
	if (!is_checked(state))
		TRY(make_authority());
	status = append_file(roots, state, AUTHORITY_CERTIFICATE);
	if (status < 0)
		return error_set(status, "cannot read " AUTHORITY_CERTIFICATE
					 " in Osabox's state directory: %m.");
	return 0;
}

/* A ca_file is the caller's, and may hold a key beside its certificates. */
static int
append_certificates(struct buffer *roots, const char *path)
{
	static const char begin[] = "-----BEGIN CERTIFICATE-----",
			  end[] = "-----END CERTIFICATE-----";
	AUTO_BUFFER struct buffer text = { .limit = ROOTS_MAX };
	int status = append_file(&text, AT_FDCWD, path);
	const char *first, *last = buffer_bytes(&text);

	while (status == 0 && (first = strstr(last, begin)) && (last = strstr(first, end)))
		status = buffer_printf(roots, "%.*s%s\n", (int)(last - first), first, end);
	return status < 0 ? error_set(status, "cannot read the certificates in %s: %m.", path) : 0;
}

int
roots_gather(const struct sandbox_plan *plan, const char *authority, struct arena *arena,
	     const char **text)
{
	AUTO_BUFFER struct buffer roots = { .limit = ROOTS_MAX };
	bool tunnels = false;

	TRY(authority ? buffer_printf(&roots, "%s\n", authority) : append_authority(&roots));
	FOR_EACH_IN(grant, plan->egress) {
		bool unopened = grant->tunnel.count + grant->tcp.count > 0;

		tunnels |= unopened;
		if (unopened && grant->ca_file)
			TRY(append_certificates(&roots, grant->ca_file));
	}
	/* A host without them just trusts no tunnelled origin, as it would outside. */
	if (tunnels)
		append_file(&roots, AT_FDCWD, place_system_roots());
	*text = arena_copy(arena, buffer_bytes(&roots));
	return 0;
}
