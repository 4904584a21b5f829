/* What the files of this folder share. Everyone else includes helper/helper.h. */
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/fd.h"
#include "helper/helper.h"

#define HELPER_NOBODY 65534
#define HELPER_SOCKETS_MAX 2

#define HELPER_REFUSAL_START                                                                       \
	"{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32001,\"message\":\""
#define HELPER_REFUSAL_END "\"}}\n"

/* sockets.c: where clients call, and the only thing that they are ever told. */

/* What a call to one of the helper's sockets starts. */
struct service {
	const char *suffix; /* of the socket's path */
	const char *program;
	uint64_t capabilities; /* if any, it gets a user namespace in which to hold them */
	const char *arguments[2];
};

struct listener {
	const struct service *service;
	const char *program;      /* its path */
	const char *made;         /* the socket's path, unless systemd made it */
	const char *variables[2]; /* that tell it where the helper's socket and policy are */
	int fd;
};

struct sockets {
	struct listener items[HELPER_SOCKETS_MAX];
	size_t count;
	int slots; /* a directory of lock files, root's alone */
};

int sockets_open(struct arena *arena, const char *path, const char *policy,
		 struct sockets *sockets);
void sockets_close(struct sockets *sockets); /* all but `slots` */

/* Sends one line of JSON-RPC. Never blocks. */
void sockets_refuse(int connection, const char *message);

/* settings.c */

struct settings {
	struct helper_settings values;
	char fault[ERROR_TEXT_MAX]; /* "" if the values hold */
	struct stat source;         /* the file that both came from, or zeroes */
};

/* Costs one stat() unless the file has changed. */
void settings_refresh(const struct helper_options *options, struct settings *settings);

/* peer.c */

struct call {
	const struct listener *listener;
	struct ucred peer;
	int connection;
};

int peer_check_member(const struct call *call, const char *group);
int peer_check_view(const struct call *call, bool foreign_mounts);

/* Gives this process the supplementary groups that the peer had when it connected. */
int peer_take_groups(const struct call *call);

/* Loads the name service's modules, so that no worker has to. */
void peer_prepare(const char *group);

/* worker.c */

/* Admits the call and starts its program, or refuses it. For a process of its own. */
_Noreturn void worker_run(const struct call *call, const char *group,
			  const struct settings *settings, int slots);

/* Tells the client and the log of the last error, and ends the process. */
_Noreturn void worker_refuse(const struct call *call);

/* Starts the program with the peer's ids. `cgroup` may be -1. */
int start_program(const struct call *call, int slot, int cgroup);
