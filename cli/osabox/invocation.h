/* The command line that `run` and `explain` share, and the plan that it leads to. */
#pragma once

#include "launcher/create.h"
#include "policy/request/request.h"

struct invocation {
	struct arena arena;
	struct request request;
	const char *policy, *script, *via_name;
	enum launcher_via via;
	struct strings publish;
	bool json, background, quiet, print_config;
};

enum invocation_form {
	INVOCATION_RUN,
	INVOCATION_FETCH,
	INVOCATION_EXPLAIN,
	INVOCATION_MCP,
	INVOCATION_SESSION_START,
	INVOCATION_SESSION_EXEC,
	INVOCATION_HOOK,
};

/* The options begin at argv[1]. */
int invocation_parse(struct invocation *invocation, enum invocation_form form, int argc,
		     char **argv);

void invocation_free(struct invocation *invocation);
