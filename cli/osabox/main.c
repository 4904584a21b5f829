/* osabox: the caller's program. */
#include <jansson.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/fd.h"
#include "cli/options.h"
#include "cli/osabox/commands.h"
#include "cli/osabox/run.h"
#include "config.h"
#include "plan/result.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv, int closed);
	const char *help;
} commands[] = {
	{ "run", run_command, "run a command in a sandbox" },
	{ "fetch", run_command, "fetch a URL through the proxy, as a sandbox would" },
	{ "explain", explain_command, "show the sandbox that `run` would build, and why" },
	{ "session", session_command, "keep a sandbox from command to command" },
	{ "changes", history_command, "list what a command changed in the work directory" },
	{ "undo", history_command, "take a command's changes back" },
	{ "accept", history_command, "put a command's held files in place" },
	{ "history", history_command, "list the commands that are recorded here" },
	{ "hook", hook_command, "send Claude Code's or Gemini CLI's commands into a session" },
	{ "serve", serve_command, "run an agent gateway's commands, from a socket or stdin" },
	{ "mcp", mcp_command, "give a model a shell, files and undo, over MCP" },
};

static int
print_help(void)
{
	puts("usage: osabox COMMAND [options]\n\ncommands:");
	FOR_EACH(command, commands)
		printf("  %-10s%s\n", command->name, command->help);
	puts("\n`osabox COMMAND --help` lists a command's options; osabox(1) has the rest.");
	options_print_notes(
		"the strict level: only this directory is writable, and there is no network",
		"osabox run -c 'make && ./a.out'");
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	int closed = fd_reserve_standard();
	size_t seed;

	if (closed < 0)
		return EXIT_REFUSED;
	/* jansson would open /dev/urandom. */
	if (getrandom(&seed, sizeof(seed), GRND_INSECURE) == sizeof(seed))
		json_object_seed(seed);
	if (argc < 2) {
		say("no command given. Try `osabox run -- COMMAND`, or `osabox --help`.");
		return EXIT_REFUSED;
	}
	FOR_EACH(command, commands)
		if (same(command->name, argv[1]))
			return command->run(argc - 1, argv + 1, closed);
	if (same(argv[1], "--help") || same(argv[1], "-h"))
		return print_help();
	if (same(argv[1], "--version"))
		return puts("osabox " OSABOX_VERSION) < 0;
	say("unknown command \"%s\". See `osabox --help`.", argv[1]);
	return EXIT_REFUSED;
}
