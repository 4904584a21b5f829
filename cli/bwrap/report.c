/* Messages, in the form that bwrap's callers match. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/bwrap/bwrap.h"

static bool with_level;

int
take_level_prefix(UNUSED struct bwrap *bwrap, UNUSED const struct use *use)
{
	with_level = true;
	return 0;
}

const char *
report_name(void)
{
	return same(program_invocation_short_name, "osabox-bwrap") ? "osabox-bwrap" : "bwrap";
}

void
report(int level, const char *format, ...)
{
	AUTO_FREE char *escaped = NULL;
	char text[ERROR_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	escaped = text_escape(text);
	if (with_level)
		dprintf(STDERR_FILENO, "<%d>%s: %s\n", level, report_name(), escaped);
	else
		dprintf(STDERR_FILENO, "%s: %s\n", report_name(), escaped);
}
