/* The command line that `run` and `explain` share, and the plan that it leads to. */
#pragma once

#include "launcher/create.h"
#include "policy/request/request.h"

struct invocation {
	struct arena arena;
	struct request request;
	const char *policy, *script, *via_name;
	enum launcher_via via;
	bool json;
};

/* argv[0] is the subcommand. */
int invocation_parse(struct invocation *invocation, int argc, char **argv);

void invocation_free(struct invocation *invocation);
