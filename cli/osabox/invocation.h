/* The command line that `run` and `explain` share, and the plan that it leads to. */
#pragma once

#include "launcher/launcher.h"
#include "policy/request/request.h"

struct invocation {
	struct arena arena;
	struct request request;
	const char *policy, *result, *script, *via_name;
	enum launcher_via via;
	bool json;
};

/* argv[0] is the subcommand. */
int invocation_parse(struct invocation *invocation, int argc, char **argv);

/* Loads the policy and lets it decide. */
int invocation_plan(const struct invocation *invocation, struct plan *plan);

void invocation_free(struct invocation *invocation);
