#include "run/missing.h"

#include <libgen.h>

#include "base/path.h"
#include "base/program.h"
#include "base/text.h"

/* The directory to show: a program in PREFIX/bin usually needs the rest of PREFIX. */
static const char *
installation(char *program)
{
	char *directory = dirname(program), *last = strrchr(directory, '/');
	const char *home = getenv("HOME");

	if (last && last > directory && (same(last, "/bin") || same(last, "/shims"))) {
		*last = '\0';
		if (home && path_is_within(home, directory))
			*last = '/';
	}
	return directory;
}

void
missing_advise(const struct sandbox_plan *plan, const struct command_plan *planned,
	       struct result *result)
{
	char path[PATH_MAX], real[PATH_MAX], program[PATH_MAX];
	const char *command = planned->argv.count ? planned->argv.items[0] : "";
	const char *shown;

	if (result->outcome != OUTCOME_ERROR || result->exit_code != EXIT_NOT_FOUND ||
	    plan->engine == PLAN_ENGINE_NONE || !program_find(command, path) ||
	    !realpath(path, real))
		return;
	FOR_EACH_IN(mount, plan->mounts) {
		if (mount->kind != PLAN_BIND || !path_is_within(real, mount->source))
			continue;
		if (!strchr(command, '/') && strstr(result->message, "command not found"))
			result_say(result,
				   "It is there, but not on the sandbox's PATH: call it as %s.",
				   real);
		return;
	}
	text_copy(program, sizeof(program), real);
	shown = installation(program);
	result_say(result,
		   "On the host it is %s, which the sandbox does not see. Add `--ro %s` (or "
		   "`read = %s` to a grant) and call it by that path.",
		   real, shown, shown);
}
