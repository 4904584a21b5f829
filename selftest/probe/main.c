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
					  resource_actions };

	FOR_EACH(table, tables)
		for (const struct action *action = *table; action->name; action++)
			if (same(action->name, name))
				return perform(action, argument);
	return -EINVAL;
}

int
main(int argc, char **argv)
{
	bool is_control = argc > 1 && same(argv[1], PROBE_FORK);

	if (argc < 3 || (argc - is_control) % 2 == 0) {
		say("osabox-probe is not for use by hand. Run `osaboxctl selftest`.");
		return EXIT_FAILURE;
	}
	if (is_control) {
		pid_t child = fork();

		if (child != 0)
			return wait_for(child);
	}
	alarm(PROBE_LIFETIME_SECONDS);
	dprintf(STDOUT_FILENO, PROBE_START);
	for (int i = 1 + is_control; i < argc; i += 2)
		dprintf(STDOUT_FILENO, PROBE_RESULT "%d\n", -act(argv[i], argv[i + 1]));
	return EXIT_SUCCESS;
}
