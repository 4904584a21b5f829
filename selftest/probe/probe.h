#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/program.h"
#include "selftest/protocol.h"

/* An action returns 0 if it got through, or the negative errno that stopped it. */
struct action {
	const char *name;
	int (*run)(const char *argument);
};

/* Each table ends with a row of zeroes. */
extern const struct action file_actions[], kernel_actions[], network_actions[], resource_actions[];

static inline int
probe_status(long returned)
{
	return returned < 0 ? -errno : 0;
}

/* The child's exit status, as an errno. */
static inline int
probe_wait(pid_t child)
{
	int status = program_wait(child);

	return WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
}

static inline int
probe_in_child(int (*action)(const char *), const char *argument)
{
	pid_t child = fork();

	if (child == 0)
		_exit(-action(argument));
	return -probe_wait(child);
}
