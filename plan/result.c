#include "plan/result.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>

const char *const outcome_names[OUTCOME_COUNT] = {
	[OUTCOME_ERROR] = "error",         [OUTCOME_EXITED] = "exited",
	[OUTCOME_SIGNALED] = "signaled",   [OUTCOME_TIMEOUT] = "timeout",
	[OUTCOME_MEMORY] = "memory",       [OUTCOME_DISK] = "disk",
	[OUTCOME_CANCELLED] = "cancelled",
};

const char *const enforcer_names[ENFORCER_COUNT] = {
	[ENFORCER_NONE] = "none",
	[ENFORCER_RLIMIT] = "rlimit",
	[ENFORCER_CGROUP1] = "cgroup1",
	[ENFORCER_CGROUP2] = "cgroup2",
};

void
result_make_id(char id[RESULT_ID_LENGTH + 1])
{
	uint64_t bits = 0;

	(void)!getrandom(&bits, RESULT_ID_LENGTH / 2, GRND_INSECURE);
	snprintf(id, RESULT_ID_LENGTH + 1, "%0*" PRIx64, RESULT_ID_LENGTH, le64toh(bits));
}

void
result_fail(struct result *result)
{
	result->outcome = OUTCOME_ERROR;
	result->exit_code = EXIT_REFUSED;
	result->signal = 0;
	result_say(result, "%s", error_text());
}

void
result_say(struct result *result, const char *format, ...)
{
	size_t used = strlen(result->message);
	va_list arguments;

	if (used > 0 && used + 1 < sizeof(result->message))
		result->message[used++] = ' ';
	va_start(arguments, format);
	vsnprintf(result->message + used, sizeof(result->message) - used, format, arguments);
	va_end(arguments);
}
