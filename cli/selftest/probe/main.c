/* osabox-probe: the command that `osaboxctl selftest` runs, inside a sandbox and without one. */
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/selftest/probe/probe.h"

pid_t probe_parent;

static const struct {
	const char *name;
	int (*run)(const char *argument);
} actions[] = {
	{ "abstract", probe_abstract },
	{ "call", probe_call },
	{ "capabilities", probe_capabilities },
	{ "clone", probe_clone },
	{ "create", probe_create },
	{ "dns", probe_dns },
	{ "exists", probe_exists },
	{ "families", probe_families },
	{ "fill-tmp", probe_fill_tmp },
	{ "fill-work", probe_fill_work },
	{ "get", probe_get },
	{ "interfaces", probe_interfaces },
	{ "memory", probe_memory },
	{ "memory-file", probe_memory_file },
	{ "move", probe_move },
	{ "netlink", probe_netlink },
	{ "new-privileges", probe_new_privileges },
	{ "open", probe_open },
	{ "raw-socket", probe_raw_socket },
	{ "read", probe_read },
	{ "read-by-link", probe_read_by_link },
	{ "read-descriptor", probe_read_descriptor },
	{ "read-parent", probe_read_parent },
	{ "remove", probe_remove },
	{ "replace", probe_replace },
	{ "resolver", probe_resolver },
	{ "routes", probe_routes },
	{ "search", probe_search },
	{ "search-proc", probe_search_proc },
	{ "settings", probe_settings },
	{ "setuid", probe_setuid },
	{ "signal", probe_signal },
	{ "sleepers", probe_sleepers },
	{ "spin", probe_spin },
	{ "tcp", probe_tcp },
	{ "terminal", probe_terminal },
	{ "unshare", probe_unshare },
	{ "writable-mount", probe_writable_mount },
	{ "write", probe_write },
	{ "write-by-proc", probe_write_by_proc },
};

void
probe_sleep(int ms)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	if (poll(&output, 1, ms) > 0)
		_exit(EXIT_FAILURE);
}

static int
wait_for(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
		return ECHILD;
	return WEXITSTATUS(status);
}

int
probe_in_child(int (*action)(const char *), const char *argument)
{
	pid_t child = fork();

	if (child == 0)
		_exit(-action(argument));
	return -wait_for(child);
}

static int
act(const char *name, const char *argument)
{
	FOR_EACH(action, actions)
		if (same(action->name, name))
			return action->run(argument);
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
	probe_parent = getppid();
	dprintf(STDOUT_FILENO, PROBE_START);
	for (int i = 1 + is_control; i < argc; i += 2)
		dprintf(STDOUT_FILENO, PROBE_RESULT "%d\n", -act(argv[i], argv[i + 1]));
	return EXIT_SUCCESS;
}
