#include "run/session/place.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/listing.h"
#include "base/places.h"
#include "base/socket.h"
#include "policy/request/request.h"

#define SESSIONS "sessions"
#define SOCKET "socket"
#define REASON "ended"
#define REASON_KEPT_S (7 * 86400)
#define ENDING_WAIT_MS 500
#define ENDING_PAUSE_US 2000

static int
open_session(int sessions, const char *name)
{
	return fd_open(sessions, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

/* A socket's address has room for 107 bytes, and the directory's own path may be longer. */
static const char *
socket_path(struct arena *arena, int directory)
{
	return arena_printf(arena, "/proc/self/fd/%d/" SOCKET, directory);
}

static void
empty(int directory)
{
	unlinkat(directory, SOCKET, 0);
	unlinkat(directory, REASON, 0);
}

struct strings
place_list_sessions(struct arena *arena)
{
	AUTO_CLOSE int sessions = place_open_state(SESSIONS);
	struct strings entries = { 0 }, names = { 0 };

	if (sessions >= 0)
		listing_names(arena, sessions, &entries);
	FOR_EACH_IN(entry, entries)
		if (**entry != '.')
			strings_add(arena, &names, *entry);
	return names;
}

/* It also removes what sessions that ended long ago have left. */
static size_t
count_live(int sessions)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings names = place_list_sessions(&arena);
	size_t live = 0;

	FOR_EACH_IN(name, names) {
		AUTO_CLOSE int directory = open_session(sessions, *name);
		struct stat status;

		if (directory < 0 || flock(directory, LOCK_EX | LOCK_NB) < 0) {
			live += directory >= 0;
		} else if (fstat(directory, &status) == 0 &&
			   time(NULL) - status.st_mtime > REASON_KEPT_S) {
			empty(directory);
			unlinkat(sessions, *name, AT_REMOVEDIR);
		}
	}
	return live;
}

/* Whoever makes or removes a session's directory holds the lock on `sessions` meanwhile. */
int
place_claim_session(const char *name)
{
	AUTO_CLOSE int sessions = place_open_state(SESSIONS), directory = -1;
	size_t live;

	TRY(sessions);
	flock(sessions, LOCK_EX);
	live = count_live(sessions);
	if (live < SESSIONS_MAX)
		mkdirat(sessions, name, 0700);
	directory = open_session(sessions, name);
	if (directory >= 0 && flock(directory, LOCK_EX | LOCK_NB) < 0)
		return error_set(-EEXIST, "the session %s is starting or ending. Try again.", name);
	if (live >= SESSIONS_MAX)
		return error_set(-EMFILE,
				 "you have %d sessions, which is the most. Stop one: see `osabox "
				 "session list`.",
				 SESSIONS_MAX);
	if (directory < 0)
		return error_set(directory, "cannot make a directory for the session %s: %m.",
				 name);
	empty(directory);
	return fd_take(&directory);
}

int
place_listen_in(int directory)
{
	AUTO_ARENA struct arena arena = { 0 };
	int fd = socket_listen(socket_path(&arena, directory));

	return fd < 0 ? error_set(fd, "cannot make the session's socket: %m.") : fd;
}

static void
remove_session(int directory, const char *name)
{
	AUTO_CLOSE int sessions = place_open_state(SESSIONS);

	flock(sessions, LOCK_EX);
	empty(directory);
	unlinkat(sessions, name, AT_REMOVEDIR);
}

void
place_leave_session(int directory, const char *name, const char *reason)
{
	AUTO_CLOSE int file = reason ? fd_open(directory, REASON, O_WRONLY | O_CREAT, 0600, 0) : -1;

	if (file < 0) {
		remove_session(directory, name);
		return;
	}
	dprintf(file, "%s\n", reason);
	unlinkat(directory, SOCKET, 0);
}

static int
find_session(const char *name)
{
	AUTO_CLOSE int sessions = -1;
	int directory;

	TRY(request_check_name("the session's name", name));
	TRY(sessions = place_open_state(SESSIONS));
	directory = open_session(sessions, name);
	if (directory < 0)
		return error_set(-ESRCH,
				 "there is no session %s. Start it with `osabox session start %s`.",
				 name, name);
	return directory;
}

int
place_call_session(const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int directory = find_session(name);
	char reason[ERROR_TEXT_MAX] = "";
	int fd;

	TRY(directory);
	fd = socket_connect(socket_path(&arena, directory));
	if (fd >= 0)
		return fd;
	if (fd != -ENOENT && fd != -ECONNREFUSED)
		return error_set(fd, "cannot reach the session %s: %m.", name);
	fd_read_file(directory, REASON, reason, sizeof(reason));
	reason[strcspn(reason, "\n")] = '\0';
	return error_set(-ESRCH,
			 "the session %s has ended: %s Start it again with `osabox session start "
			 "%s`.",
			 name, *reason ? reason : "its process was killed.", name);
}

int
place_forget_session(const char *name)
{
	AUTO_CLOSE int directory = find_session(name);
	uint64_t deadline = clock_deadline(ENDING_WAIT_MS);
	struct stat status;

	TRY(directory);
	while (flock(directory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		if (clock_now_ms() >= deadline)
			return error_set(-EBUSY, "the session %s has not ended yet.", name);
		usleep(ENDING_PAUSE_US);
	}
	if (fstat(directory, &status) == 0 && status.st_nlink > 0)
		remove_session(directory, name);
	return 0;
}
