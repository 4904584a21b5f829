#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

const char *say_prefix = "osabox";

static _Thread_local char last_error[ERROR_TEXT_MAX];

void
error_record(int code, const char *format, ...)
{
	char text[ERROR_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	errno = -code;
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_copy(last_error, sizeof(last_error), text);
}

const char *
error_text(void)
{
	return last_error;
}

void
say(const char *format, ...)
{
	AUTO_FREE char *escaped = NULL;
	char text[2 * ERROR_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	escaped = text_escape(text);
	dprintf(STDERR_FILENO, "%s: %s\n", say_prefix, escaped);
}
