/* The parts of the podman engine. The picture of its processes is in podman.c. */
#pragma once

#include "launcher/engines/engine.h"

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
int podman_command_make(struct arena *arena, const struct sandbox_plan *plan,
			struct podman_command *command);

/* outer_init.c: the process that runs podman, and whose end is the end of all that podman made. */
struct podman_outer {
	struct podman_command command;
	const char *init;    /* the path of osabox-init */
	const char *profile; /* the text of the seccomp profile, or NULL */
	int channel;         /* the inner init's end */
	int log;             /* takes podman's messages, and its own */
};

/* It exits with 0 once the container has gone, with this, or with an errno of its own. */
#define PODMAN_FAILED 255

int podman_start_outer(const struct podman_outer *outer, struct spawned *spawned);

/*
 * install_root.c: gives the plan's root to the container whose pid 1 is the pidfd `init`, and opens
 * the proxy's sockets in setup->fds.
 */
int podman_install_root(struct setup *setup, int init);

/* inner_init.c */
extern const struct stage podman_stages[];
