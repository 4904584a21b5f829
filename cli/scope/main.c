/*
 * osabox-scope: asks the user's systemd for a delegated scope, so that osabox need not load
 * libsystemd. Its standard input is a socket that osabox connected, so osabox is the process that
 * systemd moves. It prints CGROUP_SCOPE_DONE, or why not.
 */
#include <errno.h>
#include <stdio.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cgroup/scope.h"

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"
#define TIMEOUT_MS 10000ULL

static _Noreturn void
answer(const char *text)
{
	exit(fputs(text, stdout) < 0);
}

static int
on_reply(sd_bus_message *message, UNUSED void *unit, UNUSED sd_bus_error *unused)
{
	const sd_bus_error *error = sd_bus_message_get_error(message);

	if (error)
		answer(error->message ?: error->name);
	return 0;
}

/* The reply only says that the job is queued. The caller has been moved once the job is done. */
static int
on_job_removed(sd_bus_message *message, void *unit, UNUSED sd_bus_error *unused)
{
	const char *job, *removed, *result;
	uint32_t id;

	if (sd_bus_message_read(message, "uoss", &id, &job, &removed, &result) > 0 &&
	    same(removed, unit))
		answer(result);
	return 0;
}

/* Returns only if no answer comes. */
static int
ask(char *unit, bool is_bus)
{
	uint64_t deadline = clock_now_ms() + TIMEOUT_MS;
	static sd_bus *bus;

	TRY(sd_bus_new(&bus));
	TRY(sd_bus_set_fd(bus, STDIN_FILENO, STDIN_FILENO));
	TRY(sd_bus_set_bus_client(bus, is_bus));
	TRY(sd_bus_set_method_call_timeout(bus, TIMEOUT_MS * 1000));
	TRY(sd_bus_start(bus));
	TRY(sd_bus_match_signal_async(bus, NULL, NULL, OBJECT, MANAGER, "JobRemoved",
				      on_job_removed, on_reply, unit));
	/* clang-format off */
	TRY(sd_bus_call_method_async(bus, NULL, SERVICE, OBJECT, MANAGER, "StartTransientUnit",
		on_reply, unit, "ssa(sv)a(sa(sv))", unit, "fail", 4,
		"Description", "s", "Osabox run",
		"PIDs", "au", 1, 0, /* whoever connected, whatever its pid namespace */
		"Delegate", "b", 1,
		"CollectMode", "s", "inactive-or-failed",
		0));
	/* clang-format on */
	while (clock_now_ms() < deadline) {
		int code = sd_bus_process(bus, NULL)
				   ?: sd_bus_wait(bus, clock_timeout(deadline) * 1000ULL);

		if (code < 0 && code != -EINTR)
			return code;
	}
	return -ETIMEDOUT;
}

int
main(int argc, char **argv)
{
	if (argc != 3) {
		say(CGROUP_SCOPE_PROGRAM " is for osabox to start.");
		return EXIT_FAILURE;
	}
	answer(strerror(-ask(argv[1], same(argv[2], CGROUP_SCOPE_BUS))));
}
