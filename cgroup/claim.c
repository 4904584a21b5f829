#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/listing.h"
#include "cgroup/internal.h"

#define CLAIM_TRIES 16
#define SWEEP_ALWAYS_LOCKS 16

/* How long members that are dying get to leave. What they leave behind, a later run sweeps. */
#define SWEEP_TIMEOUT_MS 50
#define RELEASE_TIMEOUT_MS 1000

static int
lock(int parent, const char *name)
{
	AUTO_CLOSE int directory =
		fd_open(parent, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

	TRY(directory);
	return flock(directory, LOCK_EX | LOCK_NB) < 0 ? -errno : fd_take(&directory);
}

/* -EAGAIN if a sweep took the directory for stale between mkdir() and flock(). */
static int
try_claim(struct cgroup_run *run)
{
	AUTO_CLOSE int directory = -1;
	unsigned tag;

	/* No name comes twice, so a name always stands for the directory that was locked. */
	if (getrandom(&tag, sizeof(tag), GRND_INSECURE) < 0)
		return -errno;
	snprintf(run->name, sizeof(run->name), CGROUP_RUN_PREFIX "%d-%08x", getpid(), tag);

	/* Other users cannot open it, and so cannot hold its lock. */
	if (mkdirat(run->parent, run->name, 0711) < 0)
		return errno == EAGAIN ? -EDQUOT : -errno; /* cgroup.max.descendants or .depth */
	directory = lock(run->parent, run->name);
	if (directory < 0)
		return directory == -ENOENT || directory == -ENODEV ? -EAGAIN : directory;
	if (faccessat(run->parent, run->name, F_OK, 0) < 0)
		return -EAGAIN;
	run->directory = fd_take(&directory);
	return 0;
}

int
cgroup_claim(struct cgroup_run *run)
{
	int code = -EAGAIN;

	for (int i = 0; i < CLAIM_TRIES && code == -EAGAIN; i++)
		code = try_claim(run);
	if (code == -EDQUOT)
		return error_set(code, "No more cgroups may be made here. Raise "
				       "cgroup.max.descendants or cgroup.max.depth.");
	return code < 0 ? error_set(code, "Cannot make the cgroup %s: %m.", run->name) : 0;
}

static void
remove_by(uint64_t deadline, cgroup_remover *remover, int parent, const char *name)
{
	while (remover(parent, name) == -EBUSY && clock_now_ms() < deadline)
		usleep(1000);
}

static bool
launcher_seems_alive(const char *name)
{
	pid_t pid = (pid_t)strtol(name + strlen(CGROUP_RUN_PREFIX), NULL, 10);

	return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM);
}

/*
 * Only the lock proves a cgroup stale, but trying it costs many times what kill() does. So in a
 * crowd, the pid in the name picks the candidates: a zombie or a reused pid just delays a removal.
 */
void
cgroup_sweep(int parent, cgroup_remover *remover)
{
	AUTO_LISTING DIR *listing = listing_open(parent, ".");
	uint64_t deadline = clock_now_ms() + SWEEP_TIMEOUT_MS;
	size_t seen = 0;

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		AUTO_CLOSE int stale = -1;

		if (!starts_with(entry->d_name, CGROUP_RUN_PREFIX))
			continue;
		if (++seen > SWEEP_ALWAYS_LOCKS && launcher_seems_alive(entry->d_name))
			continue;
		stale = lock(parent, entry->d_name);
		if (stale >= 0)
			remove_by(deadline, remover, parent, entry->d_name);
	}
}

void
cgroup_release(struct cgroup_run *run, cgroup_remover *remover)
{
	if (run->directory >= 0)
		remove_by(clock_now_ms() + RELEASE_TIMEOUT_MS, remover, run->parent, run->name);
}
