/* osaboxctl doctor */
#include "doctor/doctor.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"

static const char *const health_names[] = { "ok", "unused", "warning", "FAILED" };

static const struct option_row rows[] = {
	{ "--policy", "FILE", OPTION_TEXT, offsetof(struct global_options, policy),
	  "the trust map to check" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl doctor", "", rows, POLICY_DEFAULT, "osaboxctl doctor");

static void
print_row(const char *name, const char *health, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	printf("%-10s%-9s%s\n", name, health, escaped);
	fflush(stdout); /* the next check may take seconds */
}

static void
print_check(const char *check, enum health health, const char *finding,
	    const struct strings *remedies, void *status)
{
	print_row(check, health_names[health], finding);
	FOR_EACH_IN(remedy, *remedies)
		print_row("", "", *remedy);
	if (health == HEALTH_FAILED)
		*(int *)status = EXIT_FAILURE;
}

int
doctor_command(const struct global_options *global, int argc, char **argv)
{
	struct global_options options = *global;
	int status = EXIT_SUCCESS;

	if (options_parse_all(&table, argc, argv, NULL, &options) < 0)
		return print_error(EXIT_USAGE);
	doctor_examine(options.policy, print_check, &status);
	return status;
}
