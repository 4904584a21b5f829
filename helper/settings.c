/* Root opens the policy and checks whose it is. Only a process without privilege reads it. */
#include <grp.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/places.h"
#include "base/program.h"
#include "base/text.h"
#include "helper/internal.h"

#define SYSTEM_POLICY PLACE_SYSTEM_CONFIG "/policy.ini"
#define READER_TIMEOUT_MS 10000
#define TIMESTAMP_GRAIN_MS 20

static void
carry_settings(struct wire *wire, void *fields)
{
	struct settings *settings = fields;

	wire_u64(wire, &settings->values.ceilings.memory);
	wire_u64(wire, &settings->values.ceilings.cpus);
	wire_u64(wire, &settings->values.ceilings.tasks);
	wire_u64(wire, &settings->values.connections);
	wire_u64(wire, &settings->values.foreign_mounts);
	wire_text_in_place(wire, settings->fault, sizeof(settings->fault));
}

static const struct message_type answers[] = { { carry_settings, 0 } };
static const struct protocol from_reader = PROTOCOL(answers, 2 * sizeof(struct settings));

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
	_exit(channel_send(answer, &from_reader, 0, &found, NULL) < 0);
}

static int
ask_reader(const struct helper_options *options, const char *path, int file,
	   struct settings *settings)
{
	AUTO_MESSAGE struct message message = { 0 };
	AUTO_CLOSE int ours = -1;
	int theirs, code = channel_pair(&ours, &theirs);
	pid_t reader;

	if (code < 0)
		return error_set(code, "cannot read %s: %m. Try again.", path);
	reader = fork();
	if (reader == 0)
		run_reader(options, path, file, theirs);
	close(theirs);
	code = channel_receive(ours, &from_reader, &message, settings,
			       clock_deadline(READER_TIMEOUT_MS));
	if (reader > 0 && kill(reader, SIGKILL) == 0)
		program_wait(reader);
	if (code < 0)
		return error_set(code, "the process that reads %s gave no answer. Try again.",
				 path);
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
