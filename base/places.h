/* Where Osabox keeps things. Every path here is kept out of every sandbox's reach. */
#pragma once

#include "base/arena.h"

#define PLACE_SYSTEM_CONFIG "/etc/osabox"
#define PLACE_SYSTEM_STATE "/var/lib/osabox"
#define PLACE_SYSTEM_PROXY PLACE_SYSTEM_STATE "/proxy" /* its authority and budgets */
#define PLACE_SYSTEM_LOG "/var/log/osabox"
#define PLACE_SYSTEM_RUNTIME "/run/osabox"
#define PLACE_SYSTEM_ACCOUNT "osabox" /* owns the system's vault, and runs its proxy */

enum place {
	PLACE_CONFIG, /* $XDG_CONFIG_HOME/osabox */
	PLACE_STATE,  /* $XDG_STATE_HOME/osabox */
	PLACE_DATA,   /* $XDG_DATA_HOME/osabox */
	PLACE_COUNT,
};

/* $HOME, else the account's. NULL if there is neither. */
const char *place_home(struct arena *arena);

/* The user's directory, whether it exists or not. NULL if there is no home to put it in. */
const char *place_path(struct arena *arena, enum place place);

/* Where it is when its XDG variable is not set. */
const char *place_default_path(struct arena *arena, enum place place, const char *home);

/* Opens the user's directory, making it (mode 0700) if need be. */
int place_open(enum place place);

/* The same for the directory `name` in the user's state directory. */
int place_open_state(const char *name);

/* The file that holds the host's public root certificates. If there is none, Debian's path. */
const char *place_system_roots(void);

/* The helper's socket: $OSABOX_SOCKET, or the usual one. */
const char *place_socket(void);

/* The path of one of our programs: beside the running one, in its libexec, or as installed. */
const char *place_program(struct arena *arena, const char *name);
