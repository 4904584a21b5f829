#include "netproxy/rules/ledger.h"

#include <mbedtls/md.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/listing.h"

#define FORMAT_1 "osabudg1"
#define FORMAT_2 "osabudg2"
#define SIZE_1 ((off_t)offsetof(struct ledger_counts, requests_period))
#define SIZE_2 ((off_t)sizeof(struct ledger_counts))
#define HASH_SIZE (LEDGER_NAME_LENGTH / 2)
#define SWEEP_STAMP "swept"
#define SWEEP_SECONDS ((int64_t)60 * 60)

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "the counters are shared between processes");

/* A grant's name has no newline, so different budgets never give the same text. */
static int
make_name(uid_t user, const char *session, const char *grant, char name[LEDGER_NAME_LENGTH + 1])
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *key = arena_printf(&arena, "%u\n%s\n%s", user, grant ?: "", session);
	uint8_t hash[HASH_SIZE];

	if (mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), (const uint8_t *)key,
		       strlen(key), hash) != 0)
		return error_set(-EIO, "cannot name the session's budget: SHA-256 failed.");
	for (size_t i = 0; i < HASH_SIZE; i++)
		snprintf(name + 2 * i, 3, "%02x", hash[i]);
	return 0;
}

static uint64_t
format_number(const char *text)
{
	uint64_t number;

	memcpy(&number, text, sizeof(number));
	return number;
}

static bool
is_known(uint64_t format)
{
	return format == format_number(FORMAT_1) || format == format_number(FORMAT_2);
}

/* A file that was never used, or that is not ours to understand, goes by its own date. */
static bool
has_expired(int fd)
{
	struct ledger_counts stored;
	struct stat status;
	int64_t used;

	if (fstat(fd, &status) < 0 || status.st_nlink == 0)
		return false;
	used = status.st_mtime;
	if (pread(fd, &stored, sizeof(stored), 0) >= SIZE_1 && is_known(stored.format) &&
	    stored.used != 0)
		used = stored.used;
	return used <= time(NULL) - LEDGER_LIFETIME_SECONDS;
}

/* Only the holder of the exclusive lock unlinks, so a file that has a link still has this name. */
static void
remove_if_expired(int directory, const char *name)
{
	AUTO_CLOSE int fd = fd_open(directory, name, O_RDWR | O_NONBLOCK, 0, FD_BENEATH);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && has_expired(fd))
		unlinkat(directory, name, 0);
}

/* At most once an hour, so that a start does not cost more with each session of the day. */
static bool
sweep_is_due(int directory)
{
	AUTO_CLOSE int stamp = fd_open(directory, SWEEP_STAMP, O_RDWR | O_CREAT, 0600, FD_BENEATH);
	struct stat status;

	return stamp >= 0 && fstat(stamp, &status) == 0 &&
	       llabs(time(NULL) - status.st_mtime) >= SWEEP_SECONDS && futimens(stamp, NULL) == 0;
}

static void
sweep(int directory)
{
	AUTO_LISTING DIR *listing = listing_open(directory, ".");

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (strlen(entry->d_name) == LEDGER_NAME_LENGTH)
			remove_if_expired(directory, entry->d_name);
}

/* -ESTALE: it expired between the opening and the lock. */
static int
open_locked(int directory, const char *name, off_t size)
{
	AUTO_CLOSE int fd = fd_open(directory, name, O_RDWR | O_CREAT, 0600, FD_BENEATH);
	struct stat status;

	TRY(fd);
	if (TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (status.st_nlink == 0)
		return -ESTALE;
	if (status.st_size != 0 && status.st_size != SIZE_1 && status.st_size != SIZE_2)
		return -EBADMSG;
	/*
	 * With its block allocated, a full disk is an error now and no SIGBUS later. Where the file
	 * system cannot do that, posix_fallocate() would write zeroes over another run's counts.
	 */
	if (fallocate(fd, 0, 0, size) < 0 &&
	    (errno != EOPNOTSUPP || (status.st_size < size && ftruncate(fd, size) < 0)))
		return -errno;
	return fd_take(&fd);
}

static int
map(int fd, struct ledger *ledger)
{
	struct ledger_counts *mapped =
		mmap(NULL, sizeof(*mapped), PROT_READ | PROT_WRITE,
		     fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	uint64_t found = 0;

	if (mapped == MAP_FAILED)
		return -errno;
	if (!atomic_compare_exchange_strong(&mapped->format, &found, format_number(FORMAT_1)) &&
	    !is_known(found)) {
		munmap(mapped, sizeof(*mapped));
		return -EBADMSG;
	}
	if (ledger->refills)
		mapped->format = format_number(FORMAT_2);
	mapped->used = time(NULL);
	ledger->counts = mapped;
	return 0;
}

static int
open_shared(int state, const char *name, struct ledger *ledger)
{
	AUTO_CLOSE int directory = fd_private_directory(state, LEDGER_DIRECTORY), fd = -1;
	off_t size = ledger->refills ? SIZE_2 : SIZE_1;

	TRY(directory);
	if (sweep_is_due(directory))
		sweep(directory);
	remove_if_expired(directory, name);
	fd = open_locked(directory, name, size);
	/* What is there now is new, and cannot expire in its turn. */
	if (fd == -ESTALE)
		fd = open_locked(directory, name, size);
	TRY(fd);
	TRY(map(fd, ledger));
	ledger->file = fd_take(&fd);
	return 0;
}

int
ledger_open(int state, uid_t user, const char *session, const char *grant, bool refills,
	    struct ledger *ledger)
{
	char *name = ledger->name;
	int code;

	*ledger = (struct ledger){ .file = -1, .refills = refills };
	if (!session) {
		code = map(-1, ledger);
		return code < 0 ? error_set(code, "cannot make the run's budget: %m.") : 0;
	}
	TRY(make_name(user, session, grant, name));
	code = open_shared(state, name, ledger);
	if (code == -EBADMSG)
		return error_set(code,
				 "the session's budget, " LEDGER_DIRECTORY "/%s in Osabox's state "
				 "directory, is damaged or from a newer Osabox. Remove it, or use "
				 "another --session.",
				 name);
	if (code < 0)
		return error_set(
			code,
			"cannot keep the session's budget in " LEDGER_DIRECTORY "/ of "
			"Osabox's state directory: %m. Make it writable, with room to spare.");
	return 0;
}

int
ledger_check(struct ledger *ledger)
{
	struct stat status;

	if (ledger->file >= 0 &&
	    (fstat(ledger->file, &status) < 0 ||
	     (status.st_size != SIZE_2 && (status.st_size != SIZE_1 || ledger->refills))))
		ledger->damaged = true;
	if (!ledger->damaged)
		return 0;
	return error_set(-EBADMSG,
			 "the session's budget, " LEDGER_DIRECTORY "/%s in Osabox's state "
			 "directory, was truncated or overwritten during the run. Ask a human to "
			 "remove it, and start a new run.",
			 ledger->name);
}

void
ledger_close(struct ledger *ledger)
{
	if (ledger_check(ledger) == 0)
		ledger->counts->used = time(NULL);
	munmap(ledger->counts, sizeof(*ledger->counts));
	fd_close(&ledger->file);
}
