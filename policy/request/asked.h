#pragma once

#include "plan/plan.h"

/* As the caller wrote it: nothing is checked yet. NULL, or an empty list, means "not given". */
struct request {
	const char *agent, *trust, *session;
	const char *workdir, *chdir, *archive;
	const char *limits[LIMIT_COUNT], *requests, *bytes, *idle;
	const char *level;
	struct strings grants, allow, read_only, writable;
	struct strings
		settings;      /* full paths: as `read_only`, but only if they would be writable */
	struct strings env;    /* NAME=VALUE */
	struct strings passed; /* the names in `env` whose values are the caller's own */
	struct strings argv;
	struct marks marks; /* that its session has so far */
	const char *result; /* a file for the result: its directory is kept in its place */
	const char *socket; /* of the server that asks: no sandbox may reach it */
	struct strings caller_environment; /* these two are set by request_note_caller() */
	bool caller_has_terminal;
	bool snapshot;
	bool why;        /* watch the command for hints; the policy has no say in it */
	bool for_model;  /* a model reads the hints, as one always does with `agent` */
	bool no_workdir; /* all else is shown as usual */
	bool kept;       /* the sandbox is for a session */
	bool bare;       /* no work directory, and none of the caller's files */
	bool fetch;      /* bare, and with the proxy even if nothing is allowed */
};
