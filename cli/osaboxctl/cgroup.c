/* osaboxctl cgroup: hard limits for a host on which systemd delegates no cgroups. */
#include "cgroup/cgroup.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"

static const struct option_table table = {
	"osaboxctl cgroup",
	"setup [USER] | remove",
	NULL,
	0,
	"USER is whoever called sudo, or else root",
	"sudo osaboxctl cgroup setup\n"
	"sudo osaboxctl cgroup remove",
};

static int
set_up(const char *user)
{
	const struct passwd *account = getpwnam(user);
	uint64_t uid = account ? account->pw_uid : 0;
	pid_t shell;

	if (!account && (units_parse_count(user, &uid) < 0 || uid >= (uid_t)-1))
		return error_set(-ENOENT, "there is no user \"%s\". Give a name or a uid.", user);
	shell = cgroup_set_up(uid);
	TRY(shell);
	printf("Runs of uid %u get cgroups until the next boot.\n", (uid_t)uid);
	if (shell)
		printf("That holds for process %d and what it starts from now on.\n", shell);
	return 0;
}

int
cgroup_command(const struct global_options *global UNUSED, int argc, char **argv)
{
	int at = options_parse(&table, argc, argv, NULL, NULL), count = at < 0 ? 0 : argc - at,
	    code;
	bool setup = (count == 1 || count == 2) && same(argv[at], "setup");

	/* For --help after the verb. */
	if (count > 0 && options_parse(&table, count, argv + at, NULL, NULL) < 0)
		return print_error(EXIT_USAGE);
	if (!setup && (count != 1 || !same(argv[at], "remove"))) {
		say("write `osaboxctl cgroup` and then `setup [USER]` or `remove`.");
		return EXIT_USAGE;
	}
	if (geteuid() != 0)
		code = error_set(-EPERM, "only root can change cgroups. Run this with sudo.");
	else if (setup)
		code = set_up(count == 2 ? argv[at + 1] : getenv("SUDO_UID") ?: "0");
	else
		code = cgroup_take_down();
	return code < 0 ? print_error(EXIT_FAILURE) : EXIT_SUCCESS;
}
