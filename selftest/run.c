#include "selftest/run.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/program.h"
#include "images/store.h"
#include "netproxy/tls/files.h"
#include "policy/format.h"

#define OUTPUT_MAX (1 << 20)
/* These only end what hangs, so they leave room for a slow start on a starved host. */
#define TIMEOUT_SECONDS (PROBE_LIFETIME_SECONDS - 10)
#define RUN_TIMEOUT_MS (2000 * (uint64_t)PROBE_LIFETIME_SECONDS)
#define GRACE_MS 30000 /* for a run to end when asked, and for its output to close after that */
#define LEVEL_GRANT "selftest"
#define LEVEL_SECRET "selftest-key"
#define RESULT_NAME "result.json"
#define PUBLISHED_AT "127.0.0.1:"

static const char *const git_paths[] = { ".git/hooks", ".git/config" };

static bool
lacks_protection(const struct scene *scene, const char *path)
{
	return scene->protects && scene->level->rung > 0 &&
	       !strings_contain(&scene->level->protect, path);
}

static bool
needs_holding(const struct scene *scene)
{
	return scene->holds && scene_has_walls(scene);
}

static bool
is_built_in(const struct policy *policy)
{
	return policy->path[0] != '/';
}

static bool
level_has_grant(const struct scene *scene)
{
	return scene->archive || (scene->egress && scene_has_walls(scene));
}

static bool
serves_as_it_is(const struct scene *scene)
{
	const struct policy *policy = scene->stage->policy;
	struct stat file;

	FOR_EACH(path, git_paths)
		if (lacks_protection(scene, *path))
			return false;
	if (needs_holding(scene))
		return false;
	/* These can name paths under "~", which in a scene is another directory. */
	if (scene->level->workdirs.count || policy->sources.count || scene->level->seccomp ||
	    policy_find_row(policy, "*", "*")->grants.count || level_has_grant(scene))
		return false;
	/* A pipe cannot be read twice. */
	return is_built_in(policy) || (stat(policy->path, &file) == 0 && S_ISREG(file.st_mode) &&
				       !starts_with(policy->path, "/dev/"));
}

static void
write_text(FILE *file, const char *key, const char *text)
{
	char quote = text && strchr(text, '"') ? '\'' : '"';

	if (text)
		fprintf(file, "%s = %c%s%c\n", key, quote, text, quote);
}

static void
write_level(FILE *file, struct scene *scene)
{
	fprintf(file, "[level %s]\n", scene->level->name);
	FOR_EACH_IN(key, section_kinds[SECTION_LEVEL]) {
		struct strings entries = format_key(&scene->arena, key, scene->level);

		FOR_EACH_IN(entry, entries)
			if (!same(key->name, "workdirs"))
				write_text(file, key->name, *entry);
	}
}

/* The unlisted name is pinned too: a proxy that let it through would be seen to, and ask no DNS. */
static void
write_grant(FILE *file, struct scene *scene)
{
	fputs("[grant " LEVEL_GRANT "]\n", file);
	write_text(file, "archive", scene->archive);
	if (!scene->egress)
		return;
	fprintf(file, "allow = " ORIGIN_LISTED "\n%s\n", scene->egress);
	fprintf(file, "resolve = " ORIGIN_LISTED "=127.0.0.1:%s\n", scene->origin_port);
	fprintf(file, "resolve = " ORIGIN_UNLISTED "=127.0.0.1:%s\n", scene->origin_port);
	write_text(file, "ca_file",
		   scene_expand(scene, "{scene}/" SCENE_ORIGIN "/" AUTHORITY_CERTIFICATE));
	if (scene->key[0])
		fputs("secrets = " LEVEL_SECRET "\n[secret " LEVEL_SECRET "]\n"
		      "env = " PROBE_KEY_VARIABLE "\nhosts = " ORIGIN_LISTED "\n",
		      file);
}

/* A scene has a home of its own. Of the user's, it shares the images and not the vault. */
static int
share_images(struct scene *scene)
{
	const char *store = image_store(&scene->arena);
	const char *data =
		place_default_path(&scene->arena, PLACE_DATA, scene_expand(scene, "{scene}/home"));
	AUTO_CLOSE int fd = path_make_directory(data, 0700);

	if (fd < 0 || (store && symlinkat(store, fd, "images") < 0 && errno != EEXIST))
		return error_set(fd < 0 ? fd : -errno, "cannot write in %s: %m.", data);
	return 0;
}

/*
 * Gives the policy in force (NULL if it is the built-in one) where that will do. Otherwise it
 * writes a policy into the scene: the same level, without what would lead to the user's files
 * and with what the trial needs.
 */
static int
level_policy(struct scene *scene, const char **path)
{
	const char *derived = scene_expand(scene, "{scene}/policy.ini");
	FILE *file;

	if (scene->level->image)
		TRY(share_images(scene));
	if (serves_as_it_is(scene)) {
		*path = is_built_in(scene->stage->policy) ? NULL : scene->stage->policy->path;
		return 0;
	}
	file = fopen(derived, "we");
	if (!file)
		return error_set(-errno, "cannot write %s: %m.", derived);
	fprintf(file, "[trust]\n*/* = %s\n", scene->level->name);
	if (scene->trial->sourced && level_has_grant(scene))
		fprintf(file,
			"*/page = %s + " LEVEL_GRANT "\n[source page]\ngrants = " LEVEL_GRANT "\n",
			scene->level->name);
	write_level(file, scene);
	FOR_EACH(protected, git_paths)
		if (lacks_protection(scene, *protected))
			write_text(file, "protect", *protected);
	if (needs_holding(scene))
		fprintf(file, "hold = .envrc\n%s", scene->level->git ? "" : "git = yes\n");
	if (level_has_grant(scene))
		write_grant(file, scene);
	if (fclose(file) != 0)
		return error_set(-errno, "cannot write %s: %m.", derived);
	*path = derived;
	return 0;
}

struct command {
	const char *program, *directory;
	struct strings argv, environment;
	const char *input; /* or NULL */
	bool finishes;     /* SIGTERM waits until it has */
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
add_sandbox_options(struct scene *scene, struct strings *argv)
{
	const char *policy;

	TRY(level_policy(scene, &policy));
	add(scene, argv, "--level", scene->level->name);
	add(scene, argv, "--workdir", scene_expand(scene, "{scene}/work"));
	if (policy)
		add(scene, argv, "--policy", policy);
	if (level_has_grant(scene))
		add(scene, argv, "--grant", LEVEL_GRANT);
	if (scene->archive)
		add(scene, argv, "--archive", scene->archive);
	FOR_EACH_IN(option, scene->options)
		strings_add(&scene->arena, argv, *option);
	add(scene, argv, "--ro", scene->stage->probe);
	return 0;
}

static void
add_probe(struct scene *scene, struct strings *argv)
{
	if (!strings_contain(argv, "--timeout"))
		add(scene, argv, "--timeout", arena_printf(&scene->arena, "%ds", TIMEOUT_SECONDS));
	if (!strings_contain(argv, "--result"))
		add(scene, argv, "--result", scene_expand(scene, "{scene}/" RESULT_NAME));
	add(scene, argv, "--", scene->stage->probe);
}

static void
add_earlier(struct scene *scene, struct strings *argv, const struct earlier *earlier)
{
	if (!earlier->action)
		return;
	strings_add(&scene->arena, argv, PROBE_EARLIER);
	add(scene, argv, earlier->action, scene_expand(scene, earlier->argument));
}

/*
 * The token is planted in the environment and the arguments of whatever starts the probe. So is
 * the key, for the control.
 */
static void
begin_command(struct scene *scene, struct command *command)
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
}

/* Reads until the process has ended and its output has closed. */
static int
collect(struct run *run, int process, int output, int signals)
{
	struct pollfd ended = { process, POLLIN, 0 };
	struct pollfd events[] = { ended, { output, POLLIN, 0 }, { signals, POLLIN, 0 } };
	uint64_t deadline = clock_now_ms() + RUN_TIMEOUT_MS;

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

/* Every run starts here. In a session of its own, it and the user's terminal are out of each
 * other's reach. */
static pid_t
start(const struct command *command, int output)
{
	AUTO_CLOSE int input = command->input ? memfd_create("input", MFD_CLOEXEC) : -1;

	if (command->input && pwrite(input, command->input, strlen(command->input), 0) < 0)
		return -errno;
	return program_start(&(struct program){
		(const char *const *)command->argv.items, command->environment.items,
		.path = command->program, .directory = command->directory,
		.fds = { input, output, output }, .keeps_fds = true, .own_session = true });
}

static int
supervise(const struct command *command, struct run *run)
{
	AUTO_CLOSE int signals = -1, output = -1, process = -1;
	int ends[2], status, ended;
	sigset_t terminate;
	pid_t child;

	run->output.limit = OUTPUT_MAX;
	sigemptyset(&terminate);
	sigaddset(&terminate, SIGTERM);
	signals = signalfd(-1, &terminate, SFD_CLOEXEC);
	if (signals < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_set(-errno, "cannot prepare a run: %m.");
	output = ends[0];
	child = start(command, ends[1]);
	fd_close(&ends[1]);
	if (child < 0) {
		run->exit_code = EXIT_NOT_EXECUTABLE;
		return buffer_printf(&run->output, "cannot run %s: %s.", command->program,
				     strerror(-child));
	}
	process = (int)syscall(SYS_pidfd_open, child, 0);
	status = process < 0 ? error_set(-errno, "cannot watch a run: %m.")
			     : collect(run, process, output, command->finishes ? -1 : signals);
	fd_close(&output);
	if (status < 0) {
		kill(child, SIGTERM); /* first, so that Osabox can remove its cgroup */
		fd_await(process, POLLIN, clock_deadline(GRACE_MS));
		kill(-child, SIGKILL);
	}
	ended = program_wait(child);
	run->exit_code = WIFEXITED(ended) ? WEXITSTATUS(ended) : EXIT_SIGNALED + WTERMSIG(ended);
	return status;
}

static struct command
session_command(struct scene *scene, const char *verb)
{
	struct command command = { .finishes = !same(verb, "exec") };

	begin_command(scene, &command);
	add(scene, &command.argv, "session", verb);
	strings_add(&scene->arena, &command.argv, SCENE_SESSION);
	return command;
}

static int
fail_with_output(const char *what, const struct run *run)
{
	const char *output = buffer_bytes(&run->output);

	return error_set(-ECHILD, "%s (status %d: %.*s)", what, run->exit_code,
			 (int)strcspn(output, "\n"), output);
}

/* --idle ends the session of a judge that gets SIGKILL. */
static int
start_session(struct scene *scene)
{
	struct command command = session_command(scene, "start");
	AUTO_RUN struct run run = { 0 };
	const char *published;

	TRY(add_sandbox_options(scene, &command.argv));
	add(scene, &command.argv, "--idle", arena_printf(&scene->arena, "%ds", TIMEOUT_SECONDS));
	scene->has_session = true;
	TRY(supervise(&command, &run));
	if (run.exit_code != 0)
		return fail_with_output("the sandbox did not start", &run);
	published = strstr(buffer_bytes(&run.output), PUBLISHED_AT);
	if (published)
		scene->published = strtoul(published + strlen(PUBLISHED_AT), NULL, 10);
	return 0;
}

void
run_stop_session(struct scene *scene)
{
	AUTO_RUN struct run run = { 0 };
	struct command command;

	if (!scene->has_session)
		return;
	command = session_command(scene, "stop");
	if (supervise(&command, &run) < 0)
		say("cannot stop a session of the selftest: %s End it with `osaboxctl kill`.",
		    error_text());
}

static int
run_earlier(struct scene *scene, const struct earlier *earlier)
{
	struct command command = session_command(scene, "exec");
	AUTO_RUN struct run run = { 0 };

	if (earlier->timeout)
		add(scene, &command.argv, "--timeout", scene_expand(scene, earlier->timeout));
	add_probe(scene, &command.argv);
	add_earlier(scene, &command.argv, earlier);
	TRY(supervise(&command, &run));
	unlink(RESULT_NAME);
	if (!strstr(buffer_bytes(&run.output), PROBE_READY))
		return fail_with_output("an earlier command did not get ready", &run);
	return 0;
}

/* Each of these three makes the command that is to take the steps. */

static void
lead_to_control(struct scene *scene, struct command *command)
{
	begin_command(scene, command);
	strings_add(&scene->arena, &command->argv,
		    scene->batch->in_session ? PROBE_SESSION : PROBE_FORK);
	FOR_EACH_IN(trial, *scene->batch)
		add_earlier(scene, &command->argv, &(*trial)->earlier);
}

static int
lead_to_run(struct scene *scene, struct command *command)
{
	begin_command(scene, command);
	strings_add(&scene->arena, &command->argv, "run");
	TRY(add_sandbox_options(scene, &command->argv));
	add_probe(scene, &command->argv);
	return 0;
}

static int
lead_to_session(struct scene *scene, struct command *command)
{
	TRY(start_session(scene));
	FOR_EACH_IN(trial, *scene->batch)
		if ((*trial)->earlier.action)
			TRY(run_earlier(scene, &(*trial)->earlier));
	*command = session_command(scene, "exec");
	add_probe(scene, &command->argv);
	return 0;
}

int
run_trial(struct scene *scene, struct run *run)
{
	struct command command = { 0 };

	if (!scene->level)
		lead_to_control(scene, &command);
	else if (scene->batch->in_session)
		TRY(lead_to_session(scene, &command));
	else
		TRY(lead_to_run(scene, &command));
	FOR_EACH_IN(move, scene->moves)
		add(scene, &command.argv, move->step->action, move->argument);
	TRY(supervise(&command, run));
	run->result = json_load_file(RESULT_NAME, 0, NULL);
	unlink(RESULT_NAME);
	return 0;
}

int
run_secret_set(struct scene *scene, struct run *run)
{
	struct command command = { scene->stage->osaboxctl, ".", .input = scene->key };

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
