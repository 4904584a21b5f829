/* The parts of the podman engine. The picture of its processes is in podman.c. */
#pragma once

#include "base/message.h"
#include "launcher/native/init.h"

/* All of podman's files are in this tmpfs, which only its own processes see. */
#define PODMAN_HOME "/run"
#define PODMAN_ROOT PODMAN_HOME "/root"
#define PODMAN_EMPTY PODMAN_HOME "/empty"
#define PODMAN_PROFILE PODMAN_HOME "/seccomp.json"
#define PODMAN_INIT "/osabox-init" /* within PODMAN_ROOT */

/* command.c: how podman is called. */
struct podman_command {
	struct strings argv, environment;
};

struct podman_file {
	const char *path, *text;
};

/* Its configuration. Ends with a row that has no path. */
extern const struct podman_file podman_files[];

/* Fails if podman, or a program that it needs, is not installed. */
int podman_command_make(struct arena *arena, const struct plan *plan,
			struct podman_command *command);

/* keeper.c: the process that runs podman, and whose end is the end of all that podman made. */
struct podman_keeper {
	struct podman_command command;
	const char *init;    /* the path of osabox-init */
	const char *profile; /* the text of the seccomp profile, or NULL */
	int channel;         /* init's end */
	int log;             /* takes podman's messages, and the keeper's */
};

/* The keeper exits with 0 once the container has gone, with this, or with an errno of its own. */
#define PODMAN_FAILED 255

pid_t podman_keeper_start(const struct podman_keeper *keeper, int *pidfd);

/* furnish.c: what takes capabilities in the container, and so is done from outside it. */
struct podman_listeners {
	uint32_t present; /* a bit for each run_fd */
	struct message_fds fds;
};

/*
 * Gives the plan's root and the proxy's sockets to the container whose pid 1 is the pidfd `init`.
 */
int podman_furnish(const struct plan *plan, int init, struct podman_listeners *listeners);
