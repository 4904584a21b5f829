#include "audit/filter.h"

#include <strings.h>
#include <time.h>

#include "base/units.h"
#include "plan/json.h"

static char *events[] = { "run",     "request", "call", "omitted",
			  "release", "session", "mark", "cleared" };
static const char *const time_formats[] = { "%F", "%FT%R", "%FT%T", "%F %R", "%F %T" };

/* Takes the log's own times too, whose milliseconds are left in `fraction`. */
static bool
parse_time(const char *text, struct tm *parts, const char **fraction)
{
	FOR_EACH(format, time_formats) {
		const char *rest, *end;

		*parts = (struct tm){ 0 };
		rest = end = strptime(text, *format, parts);
		if (rest && strstr(*format, "%T") && rest[0] == '.' &&
		    strspn(rest + 1, "0123456789") == 3)
			end += strlen(".123");
		if (rest && (same(end, "") || same(end, "Z"))) {
			*fraction = end > rest ? rest : "";
			return true;
		}
	}
	return false;
}

/* The log's times sort as text, and the start of one sorts before it. */
static int
parse_since(const char *text, struct clock_text *earliest)
{
	const char *fraction = "";
	struct tm parts;
	uint64_t ms;
	size_t length;

	if (!parse_time(text, &parts, &fraction)) {
		time_t then = time(NULL);

		if (units_parse_duration(text, &ms) < 0)
			return error_set(-EINVAL,
					 "--since takes an age such as 90m, or a time in UTC such "
					 "as 2026-01-31 or 2026-01-31T23:59, not \"%s\".",
					 text);
		then -= MIN(then, (time_t)(ms / 1000));
		gmtime_r(&then, &parts);
	}
	length = strftime(earliest->text, sizeof(earliest->text), "%FT%T", &parts);
	snprintf(earliest->text + length, sizeof(earliest->text) - length, "%.4s", fraction);
	return 0;
}

int
audit_filter_prepare(struct audit_filter *filter)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings known = { 0 };

	FOR_EACH(name, outcome_names)
		strings_add(&arena, &known, *name);
	FOR_EACH_IN(outcome, filter->outcome)
		if (!strings_contain(&known, *outcome))
			return error_set(-EINVAL, "no run has the outcome \"%s\". Give one of: %s.",
					 *outcome, strings_join(&arena, &known, ", "));
	FOR_EACH_IN(event, filter->event)
		if (!strings_contain(&(struct strings){ events, COUNT_OF(events) }, *event))
			return error_set(-EINVAL,
					 "\"%s\" is no event. Give run, session, request, call, "
					 "omitted or release.",
					 *event);
	FOR_EACH_IN(verdict, filter->verdict)
		if (!same(*verdict, "allowed") && !same(*verdict, "denied"))
			return error_set(-EINVAL, "\"%s\" is no verdict. Give allowed or denied.",
					 *verdict);
	return filter->since ? parse_since(filter->since, &filter->earliest) : 0;
}

static bool
is_wanted(const char *text, const struct strings *wanted,
	  int (*compare)(const char *, const char *))
{
	FOR_EACH_IN(value, *wanted)
		if (text && compare(text, *value) == 0)
			return true;
	return wanted->count == 0;
}

bool
audit_filter_passes(const struct audit_filter *filter, const json_t *line)
{
	const struct {
		const char *key;
		const struct strings *wanted;
		int (*compare)(const char *, const char *);
	} fields[] = {
		{ "agent", &filter->agent, strcasecmp }, { "session", &filter->session, strcmp },
		{ "event", &filter->event, strcmp },     { "outcome", &filter->outcome, strcmp },
		{ "verdict", &filter->verdict, strcmp }, { "host", &filter->host, strcasecmp },
	};
	const char *written = json_get_text(line, "time");

	FOR_EACH(field, fields)
		if (!is_wanted(json_get_text(line, field->key), field->wanted, field->compare))
			return false;
	return strcmp(written ? written : "", filter->earliest.text) >= 0;
}
