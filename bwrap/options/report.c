/* Messages, in the form that bwrap's callers match. Whatever goes through say() is a warning. */
#include <stdio.h>
#include <syslog.h>

#include "bwrap/options/bwrap.h"

static bool with_level;

static const char *
report_name(void)
{
	return same(program_invocation_short_name, "osabox-bwrap") ? "osabox-bwrap" : "bwrap";
}

void
report_at(int level)
{
	static char prefix[32];

	snprintf(prefix, sizeof(prefix), "<%d>%s", level, report_name());
	say_prefix = with_level ? prefix : report_name();
}

int
take_level_prefix(UNUSED struct bwrap *bwrap, UNUSED const struct use *use)
{
	with_level = true;
	report_at(LOG_WARNING);
	return 0;
}
