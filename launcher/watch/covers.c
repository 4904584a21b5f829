#include "launcher/watch/covers.h"

#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"

/* An inode's number can be used again at once, but not with the same time of birth. */
struct identity {
	uint64_t major, minor, inode, born_s, born_ns;
};

struct covers {
	struct arena arena;
	struct {
		struct cover {
			const char *path;
			struct identity identity;
		} * items;
		size_t count;
	} files;
	struct strings directories; /* that are watched */
	struct descriptors watches;
	int signals;
};

static int
identify(const char *path, struct identity *identity)
{
	struct statx status;

	if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) < 0)
		return -errno;
	*identity = (struct identity){ status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
				       status.stx_btime.tv_sec, status.stx_btime.tv_nsec };
	return 0;
}

static int
catch_notifications(struct covers *covers)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGIO);
	sigprocmask(SIG_BLOCK, &set, NULL);
	covers->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return covers->signals < 0 ? -errno : 0;
}

/*
 * With dnotify, since a user has only 128 instances of inotify, and closing one takes longer than
 * a short run. What lies in a directory of another's that we may not read is left to the last
 * check.
 */
static int
watch_directory(struct covers *covers, const char *path)
{
	struct cover cover = { .path = path };
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (strings_contain(&covers->directories, path))
		return 0;
	strings_add(&covers->arena, &covers->directories, path);
	/* Nobody would tell us what happens in one that takes its place. */
	if (identify(path, &cover.identity) == 0)
		*ARENA_APPEND(&covers->arena, covers->files) = cover;
	fd = fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);
	if (fd == -EACCES && stat(path, &status) == 0 && status.st_uid != geteuid())
		return 0;
	TRY(fd);
	if (covers->signals < 0)
		TRY(catch_notifications(covers));
	if (fcntl(fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT) < 0)
		return -errno;
	*ARENA_APPEND(&covers->arena, covers->watches) = fd_take(&fd);
	return 0;
}

/* Each directory from `top` down to the one that holds `path`. */
static int
watch_parents(struct covers *covers, const char *top, const char *path)
{
	if (!path_is_within(path, top))
		return 0;
	for (const char *end = path + strlen(top); *end; end = strchrnul(end + 1, '/'))
		TRY(watch_directory(covers, arena_copy_bytes(&covers->arena, path, end - path)));
	return 0;
}

static const struct plan_mount *
find_bind(const struct sandbox_plan *plan, const struct plan_mount *cover)
{
	for (const struct plan_mount *step = cover; step-- > plan->mounts.items;)
		if (step->kind == PLAN_BIND && path_is_within(cover->target, step->target))
			return step;
	return NULL;
}

static const char *
remedy(int code)
{
	if (code == -EACCES)
		return "Open the directories above it with `chmod u+rx`.";
	return code == -EMFILE ? "Raise `ulimit -n`."
			       : "The sysctl fs.dir-notify-enable must be 1.";
}

static int
add_cover(struct covers *covers, const struct plan_mount *bind, const char *target)
{
	char *path =
		arena_printf(&covers->arena, "%s%s", bind->source, target + strlen(bind->target));
	struct cover cover = { .path = path };
	char real[PATH_MAX];
	int status;

	/* A file where a directory was expected is covered whole. */
	while ((status = identify(path, &cover.identity)) == -ENOTDIR)
		*strrchr(path, '/') = '\0';
	if (status < 0 || !realpath(path, real) || !path_is_within(real, bind->source))
		return 0;
	*ARENA_APPEND(&covers->arena, covers->files) = cover;
	status = watch_parents(covers, bind->source, path);
	if (status == 0)
		status = watch_parents(covers, bind->source, real);
	if (status < 0)
		return error_set(status, "cannot watch %s, which is to be protected: %m. %s", path,
				 remedy(status));
	return 0;
}

int
covers_watch(const struct sandbox_plan *plan, struct covers **covers)
{
	struct covers found = { .signals = -1 };
	int status = 0;

	FOR_EACH_IN(step, plan->mounts) {
		bool is_cover = step->kind == PLAN_PROTECT || step->kind == PLAN_HIDE;
		const struct plan_mount *bind = is_cover ? find_bind(plan, step) : NULL;

		if (bind && status == 0)
			status = add_cover(&found, bind, step->target);
	}
	*covers = memcpy(must(malloc(sizeof(found))), &found, sizeof(found));
	if (status < 0 || found.files.count == 0)
		covers_free(TAKE(*covers));
	return status;
}

int
covers_fd(const struct covers *covers)
{
	return covers ? covers->signals : -1;
}

const char *
covers_check(struct covers *covers)
{
	struct signalfd_siginfo signal;
	bool notified = false;

	if (!covers)
		return NULL;
	while (read(covers->signals, &signal, sizeof(signal)) > 0)
		notified = true;
	FOR_EACH_IN(cover, covers->files) {
		struct identity now = { 0 };
		int status = identify(cover->path, &now);

		/*
		 * While nothing has that name, there is nothing to reach. A directory that the
		 * command has closed may hide a change, but only one of which we were told.
		 */
		if (status != -ENOENT && (status != -EACCES || notified) &&
		    memcmp(&now, &cover->identity, sizeof(now)) != 0)
			return cover->path;
	}
	return NULL;
}

void
covers_free(struct covers *covers)
{
	if (!covers)
		return;
	FOR_EACH_IN(fd, covers->watches)
		fd_close(fd);
	fd_close(&covers->signals);
	arena_free(&covers->arena);
	free(covers);
}
