/* osabox-probe: the command that `osaboxctl selftest` runs, inside a sandbox and without one. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"
#include "selftest/probe/probe.h"

static int
wait_for(pid_t child)
{
	int status = program_wait(child);

	return WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
}

static int
perform(const struct action *action, const char *argument)
{
	pid_t child;

	if (!action->in_child)
		return action->run(argument);
	child = fork();
	if (child == 0)
		_exit(-action->run(argument));
	return -wait_for(child);
}

static int
act(const char *name, const char *argument)
{
	const struct action *tables[] = { file_actions, kernel_actions, network_actions,
					  resource_actions, session_actions };

	FOR_EACH(table, tables)
		for (const struct action *action = *table; action->name; action++)
			if (same(action->name, name))
				return perform(action, argument);
	return -EINVAL;
}

static int
run_command(char **words)
{
	alarm(PROBE_LIFETIME_SECONDS);
	if (same(words[0], PROBE_EARLIER))
		return words[2] ? -act(words[1], words[2]) : EINVAL;
	dprintf(STDOUT_FILENO, PROBE_START);
	for (; words[0] && words[1]; words += 2)
		dprintf(STDOUT_FILENO, PROBE_RESULT "%d\n", -act(words[0], words[1]));
	return EXIT_SUCCESS;
}

static int
stand_in_for_parent(char **words)
{
	pid_t child;

	probe_ancestors.reaper = getpid();
	child = fork();
	return child == 0 ? run_command(words) : wait_for(child);
}

/* It ends no job, and goes on to the next once a reaper has exited or stopped. */
static int
stand_in_for_init(char **words)
{
	probe_ancestors.init = getpid();
	for (;; words += 3) {
		pid_t reaper = fork();

		if (reaper == 0)
			_exit(stand_in_for_parent(words));
		if (reaper < 0 || waitpid(reaper, NULL, WUNTRACED) < 0)
			return EXIT_FAILURE;
		if (!same(words[0], PROBE_EARLIER) || !words[1] || !words[2] || !words[3])
			return EXIT_SUCCESS;
	}
}

int
main(int argc, char **argv)
{
	struct process_facts parent;

	if (argc < 3) {
		say("osabox-probe is not for use by hand. Run `osaboxctl selftest`.");
		return EXIT_FAILURE;
	}
	if (same(argv[1], PROBE_FORK))
		return stand_in_for_parent(argv + 2);
	if (same(argv[1], PROBE_SESSION))
		return stand_in_for_init(argv + 2);
	if (program_read_facts(getppid(), &parent))
		probe_ancestors = (struct ancestors){ parent.pid, parent.parent };
	return run_command(argv + 1);
}
