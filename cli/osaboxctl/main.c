/* osaboxctl: the admin's program. */
#include <stdio.h>

#include "base/error.h"
#include "base/fd.h"
#include "cli/osaboxctl/commands.h"
#include "config.h"

struct main_options {
	struct global_options global;
	bool version;
};

static const struct option_row rows[] = {
	{ "--policy", "FILE", OPTION_TEXT, offsetof(struct main_options, global.policy),
	  "the trust map to use" },
	{ "--version", NULL, OPTION_SWITCH, offsetof(struct main_options, version),
	  "print the version" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl", "COMMAND [ARG...]", rows, POLICY_DEFAULT,
		     "osaboxctl doctor\n"
		     "osaboxctl log --help");

static const struct {
	const char *name;
	int (*run)(const struct global_options *global, int argc, char **argv);
	const char *help;
} commands[] = {
	{ "doctor", doctor_command, "what this host offers, and how to get what it lacks" },
	{ "cgroup", cgroup_command, "set up hard limits on a host where systemd does not" },
	{ "policy", policy_command, "write a first trust map, check it, or show it as a table" },
	{ "selftest", selftest_command, "try to escape from every level" },
	{ "secret", secret_command, "keep the keys that commands use and cannot read" },
	{ "image", image_command, "keep the root file systems that levels can name" },
	{ "home", home_command, "list or remove the homes that are kept between runs" },
	{ "sources", sources_command, "list or clear the sources that sessions have met" },
	{ "ps", ps_command, "list the live runs" },
	{ "kill", kill_command, "end a live run" },
	{ "approvals", approvals_command, "list the requests that wait for a person" },
	{ "approve", approve_command, "let a waiting request through" },
	{ "deny", deny_command, "refuse a waiting request" },
	{ "log", log_command, "print the audit log" },
};

static int
print_help(void)
{
	options_print(&table);
	puts("\ncommands:");
	FOR_EACH(command, commands)
		printf("  %-24s%s\n", command->name, command->help);
	options_print_notes(table.defaults, table.examples);
	return EXIT_SUCCESS;
}

static int
dispatch(int argc, char **argv)
{
	struct main_options options = { 0 };
	int next;

	if (argc == 2 && (same(argv[1], "--help") || same(argv[1], "-h")))
		return print_help();
	next = options_parse(&table, argc, argv, NULL, &options);
	if (next < 0) {
		say("%s", error_text());
		return EXIT_USAGE;
	}
	if (options.version)
		return puts("osaboxctl " OSABOX_VERSION) < 0;
	FOR_EACH(command, commands)
		if (next < argc && same(command->name, argv[next]))
			return command->run(&options.global, argc - next, argv + next);
	if (next < argc)
		say("unknown command \"%s\". See `osaboxctl --help`.", argv[next]);
	else
		say("no command given. See `osaboxctl --help`.");
	return EXIT_USAGE;
}

int
main(int argc, char **argv)
{
	int status = fd_reserve_standard() < 0 ? EXIT_FAILURE : dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		say("cannot write to standard output.");
		return EXIT_FAILURE;
	}
	return status;
}
