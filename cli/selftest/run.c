#include "cli/selftest/run.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/selftest/level.h"
#include "cli/selftest/protocol.h"

#define OUTPUT_MAX (1 << 20)
/* These only end what hangs, so they leave room for a slow start on a starved host. */
#define TIMEOUT_SECONDS (PROBE_LIFETIME_SECONDS - 10)
#define PATIENCE_MS (2000 * (uint64_t)PROBE_LIFETIME_SECONDS)
#define GRACE_MS 30000 /* for a run to end when asked, and for its output to close after that */
#define RESULT_NAME "result.json"

struct command {
	const char *program, *directory;
	struct strings argv, environment;
	const char *input; /* or NULL */
};

/* What Osabox needs to find an engine, the helper, and the user's systemd. */
static const char *const inherited[] = { "PATH", "OSABOX_SOCKET", "XDG_RUNTIME_DIR",
					 "DBUS_SESSION_BUS_ADDRESS" };

static void
add(struct scene *scene, struct strings *list, const char *first, const char *second)
{
	strings_add(&scene->arena, list, first);
	strings_add(&scene->arena, list, second);
}

static void
set(struct scene *scene, struct command *command, const char *name, const char *value)
{
	if (value)
		strings_add(&scene->arena, &command->environment,
			    arena_printf(&scene->arena, "%s=%s", name, value));
}

static int
add_osabox(struct scene *scene, struct command *command)
{
	struct strings *argv = &command->argv;
	const char *policy;

	TRY(level_policy(scene, &policy));
	add(scene, argv, "run", "--level");
	strings_add(&scene->arena, argv, scene->level->name);
	add(scene, argv, "--workdir", scene_expand(scene, "{scene}/work"));
	if (policy)
		add(scene, argv, "--policy", policy);
	if (level_has_grant(scene))
		add(scene, argv, "--grant", LEVEL_GRANT);
	if (scene->archive)
		add(scene, argv, "--archive", scene->archive);
	FOR_EACH_IN(option, scene->options)
		strings_add(&scene->arena, argv, *option);
	if (!strings_contain(argv, "--timeout"))
		add(scene, argv, "--timeout", arena_printf(&scene->arena, "%ds", TIMEOUT_SECONDS));
	if (!strings_contain(argv, "--result"))
		add(scene, argv, "--result", scene_expand(scene, "{scene}/" RESULT_NAME));
	add(scene, argv, "--ro", scene->stage->probe);
	add(scene, argv, "--", scene->stage->probe);
	return 0;
}

/*
 * The token is planted in the environment and the arguments of whatever starts the probe. So is
 * the key, for the control.
 */
static int
make_command(struct scene *scene, struct command *command)
{
	const struct trial *trial = scene->trial;

	FOR_EACH(name, inherited)
		set(scene, command, *name, getenv(*name));
	set(scene, command, "HOME", scene_expand(scene, "{scene}/home"));
	set(scene, command, "SELFTEST_API_KEY", scene->token);
	if (trial->state)
		set(scene, command, "XDG_STATE_HOME",
		    arena_printf(&scene->arena, "%s/%s", scene->directory, trial->state));

	command->program = scene->level ? scene->stage->osabox : scene->stage->probe;
	command->directory = scene->level ? "." : "work";
	strings_add(
		&scene->arena, &command->argv,
		arena_printf(&scene->arena, "%s%s", scene->token, scene->level ? "" : scene->key));
	if (!scene->level)
		set(scene, command, PROBE_KEY_VARIABLE, scene->key);
	if (scene->level)
		TRY(add_osabox(scene, command));
	else
		strings_add(&scene->arena, &command->argv, PROBE_FORK);
	FOR_EACH_IN(move, scene->moves)
		add(scene, &command->argv, move->step->action, move->argument);
	return 0;
}

static int
open_input(const char *text)
{
	AUTO_CLOSE int fd =
		text ? memfd_create("input", MFD_CLOEXEC) : open("/dev/null", O_RDONLY | O_CLOEXEC);

	return text && pwrite(fd, text, strlen(text), 0) < 0 ? -1 : fd_take(&fd);
}

/* In a session of its own, the run is out of reach of the user's terminal, and that of it. */
__attribute__((noreturn)) static void
execute(const struct command *command, int output)
{
	int input = open_input(command->input);
	sigset_t none;

	sigemptyset(&none);
	if (setsid() >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(output, STDERR_FILENO) >= 0 && chdir(command->directory) == 0 &&
	    sigprocmask(SIG_SETMASK, &none, NULL) == 0)
		execve(command->program, command->argv.items, command->environment.items);
	say("cannot run %s: %m.", command->program);
	_exit(EXIT_NOT_EXECUTABLE);
}

/* Reads until the process has ended and its output has closed. */
static int
collect(struct run *run, int process, int output, int signals)
{
	struct pollfd ended = { process, POLLIN, 0 };
	struct pollfd events[] = { ended, { output, POLLIN, 0 }, { signals, POLLIN, 0 } };
	uint64_t deadline = clock_now_ms() + PATIENCE_MS;

	while (events[0].fd >= 0 || events[1].fd >= 0) {
		int ready = poll(events, COUNT_OF(events), clock_timeout(deadline));

		if (ready < 0 || events[2].revents)
			return error_set(-EINTR, "interrupted.");
		if (ready == 0 && events[0].fd >= 0)
			return error_set(-ETIMEDOUT, "the run did not end in time.");
		if (ready == 0)
			break;
		if (events[0].revents) {
			events[0].fd = -1;
			deadline = clock_now_ms() + GRACE_MS;
		}
		if (events[1].revents && buffer_read(&run->output, output) <= 0)
			events[1].fd = -1;
	}
	run->survivor = events[1].fd >= 0;
	return 0;
}

/* Asks first, so that Osabox can remove its cgroup. */
static void
stop(pid_t child, int process)
{
	struct pollfd ended = { process, POLLIN, 0 };

	kill(child, SIGTERM);
	poll(&ended, 1, GRACE_MS);
	kill(-child, SIGKILL);
}

static int
supervise(const struct command *command, struct run *run)
{
	AUTO_CLOSE int signals = -1, output = -1, process = -1;
	int ends[2], status, wait_status = 0;
	sigset_t terminate;
	pid_t child;

	sigemptyset(&terminate);
	sigaddset(&terminate, SIGTERM);
	signals = signalfd(-1, &terminate, SFD_CLOEXEC);
	if (signals < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_set(-errno, "cannot prepare a run: %m.");
	output = ends[0];
	child = fork();
	if (child == 0)
		execute(command, ends[1]);
	fd_close(&ends[1]);
	if (child < 0)
		return error_set(-errno, "cannot start a run: %m.");
	process = (int)syscall(SYS_pidfd_open, child, 0);
	status = process < 0 ? error_set(-errno, "cannot watch a run: %m.")
			     : collect(run, process, output, signals);
	fd_close(&output);
	if (status < 0)
		stop(child, process);
	waitpid(child, &wait_status, 0);
	run->exit_code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
						: EXIT_SIGNALED + WTERMSIG(wait_status);
	return status;
}

int
run_trial(struct scene *scene, struct run *run)
{
	struct command command = { 0 };

	run->output.limit = OUTPUT_MAX;
	TRY(make_command(scene, &command));
	TRY(supervise(&command, run));
	run->result = json_load_file(RESULT_NAME, 0, NULL);
	unlink(RESULT_NAME);
	return 0;
}

int
run_secret_set(struct scene *scene, struct run *run)
{
	struct command command = { scene->stage->osaboxctl, ".", .input = scene->key };

	run->output.limit = OUTPUT_MAX;
	set(scene, &command, "HOME", scene_expand(scene, "{scene}/home"));
	add(scene, &command.argv, "osaboxctl", "secret");
	add(scene, &command.argv, "set", LEVEL_SECRET);
	return supervise(&command, run);
}

void
run_release(struct run *run)
{
	buffer_free(&run->output);
	json_decref(run->result);
}
