/* Root opens the policy and checks whose it is. Only a process without privilege reads it. */
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/places.h"
#include "base/text.h"
#include "helper/internal.h"

#define SYSTEM_POLICY PLACE_SYSTEM_CONFIG "/policy.ini"
#define READER_PATIENCE_MS 10000
#define TIMESTAMP_GRAIN_MS 20

static _Noreturn void
run_reader(const struct helper_options *options, const char *path, int file, int answer)
{
	struct settings found = { 0 };

	if (fd_close_others((int[]){ file, answer }, 2) < 0 || setgroups(0, NULL) < 0 ||
	    setresgid(HELPER_NOBODY, HELPER_NOBODY, HELPER_NOBODY) < 0 ||
	    setresuid(HELPER_NOBODY, HELPER_NOBODY, HELPER_NOBODY) < 0)
		_exit(EXIT_FAILURE);
	if (options->parse(file, path, &found.values) < 0)
		text_copy(found.fault, sizeof(found.fault), error_text());
	_exit(fd_write_all(answer, &found, sizeof(found)) < 0);
}

static int
ask_reader(const struct helper_options *options, const char *path, int file,
	   struct settings *settings)
{
	struct settings found;
	bool answered;
	int ends[2];
	pid_t reader;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(-errno, "cannot read %s: %m. Try again.", path);
	reader = fork();
	if (reader == 0)
		run_reader(options, path, file, ends[1]);
	close(ends[1]);
	answered = poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, READER_PATIENCE_MS) > 0 &&
		   read(ends[0], &found, sizeof(found)) == sizeof(found);
	close(ends[0]);
	if (reader > 0 && kill(reader, SIGKILL) == 0)
		waitpid(reader, NULL, 0);
	if (!answered)
		return error_set(-EIO, "the process that reads %s gave no answer. Try again.",
				 path);
	found.fault[sizeof(found.fault) - 1] = '\0';
	text_copy(settings->fault, sizeof(settings->fault), found.fault);
	settings->values = found.values;
	return 0;
}

/* A file that has only just changed can change again and keep its timestamp. */
static bool
has_settled(const struct stat *status)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return llabs((now.tv_sec - status->st_ctim.tv_sec) * 1000LL +
		     (now.tv_nsec - status->st_ctim.tv_nsec) / 1000000) > TIMESTAMP_GRAIN_MS;
}

static int
load(const struct helper_options *options, const char *path, struct settings *settings)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;
	bool settled;

	if (file < 0 || fstat(file, &status) < 0)
		return error_set(-errno, "cannot read %s: %m. Put a policy there.", path);
	if (!S_ISREG(status.st_mode) || status.st_uid != 0 || status.st_mode & 0022)
		return error_set(-EPERM,
				 "%s must be a file that root owns and nobody else can write. Run: "
				 "sudo chown root %s && sudo chmod go-w %s",
				 path, path, path);
	settled = has_settled(&status);
	TRY(ask_reader(options, path, file, settings));
	if (settled)
		settings->source = status;
	return 0;
}

static bool
is_unchanged(const char *path, const struct stat *known)
{
	struct stat status;

	return stat(path, &status) == 0 && status.st_dev == known->st_dev &&
	       status.st_ino == known->st_ino && status.st_ctim.tv_sec == known->st_ctim.tv_sec &&
	       status.st_ctim.tv_nsec == known->st_ctim.tv_nsec;
}

void
settings_refresh(const struct helper_options *options, struct settings *settings)
{
	const char *path = options->policy ? options->policy : SYSTEM_POLICY;
	struct stat link;

	if (is_unchanged(path, &settings->source))
		return;
	*settings = (struct settings){ 0 };
	if (!options->policy && lstat(path, &link) < 0 && errno == ENOENT)
		return;
	if (load(options, path, settings) < 0)
		text_copy(settings->fault, sizeof(settings->fault), error_text());
}
