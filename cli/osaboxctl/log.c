/* osaboxctl log: the audit log, oldest line first. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/audit.h"
#include "audit/filter.h"
#include "audit/reader.h"
#include "base/places.h"
#include "base/units.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"

#define FOLLOW_INTERVAL_MS 200

static void
print_target(const json_t *line)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *method = json_get_text(line, "method");
	const char *host = json_get_text(line, "host");
	const char *path = json_get_text(line, "path");
	json_int_t port = json_integer_value(json_object_get(line, "port"));

	print_word(method ? method : "?");
	putchar(' ');
	/* A lookup has no port. */
	print_word(arena_printf(&arena, "%s%s%s", host ? host : "?",
				port ? arena_printf(&arena, ":%lld", port) : "", path ? path : ""));
}

static void
print_call(const json_t *line)
{
	print_value(json_object_get(line, "name"));
	putchar(' ');
	print_value(json_object_get(line, "arguments"));
}

/* The fields that have a value come first. What the sandbox chose comes last, after "--". */
static const struct layout {
	const char *event;
	const char *keys[12];
	void (*print_subject)(const json_t *line);
} layouts[] = {
	{ "run",
	  { "agent", "trust", "session", "level", "outcome", "exit_code", "wall_ms", "limits_hit",
	    "workdir", "message" },
	  print_command },
	{ "request",
	  { "uid", "agent", "session", "grant", "verdict", "reason", "status", "bytes", "secrets",
	    "misused", "message" },
	  print_target },
	{ "call",
	  { "uid", "agent", "session", "grant", "verdict", "reason", "message" },
	  print_call },
	{ "session",
	  { "change", "agent", "trust", "session", "level", "host_port", "port", "workdir",
	    "message" },
	  NULL },
};

static const struct {
	const char *key, *label;
} labels[] = { { "exit_code", "status" }, { "wall_ms", "ms" }, { "limits_hit", "limits" } };

static void
print_field(const char *label, const json_t *value)
{
	if (!value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
	    (json_is_string(value) && !json_string_length(value)))
		return;
	putchar(' ');
	print_word(label);
	putchar('=');
	if (json_is_array(value))
		print_list(value, ',');
	else
		print_value(value);
}

static const char *
label_of(const char *key)
{
	FOR_EACH(row, labels)
		if (same(row->key, key))
			return row->label;
	return key;
}

static const struct layout *
layout_of(const char *event, const json_t *version)
{
	FOR_EACH(layout, layouts)
		if (same(layout->event, event) && json_integer_value(version) == AUDIT_VERSION)
			return layout;
	return NULL;
}

/* An event or a version that this program does not know is shown field by field. */
static void
print_line(json_t *line)
{
	const char *event = json_get_text(line, "event") ?: "?", *key;
	const struct layout *layout = layout_of(event, json_object_get(line, "version"));
	json_t *value;

	print_value(json_object_get(line, "time"));
	putchar(' ');
	print_word(event);
	if (layout) {
		FOR_EACH(shown, layout->keys)
			if (*shown)
				print_field(label_of(*shown), json_object_get(line, *shown));
		if (layout->print_subject) {
			printf(" -- ");
			layout->print_subject(line);
		}
	} else {
		json_object_foreach(line, key, value)
			if (!same(key, "time") && !same(key, "event") && !same(key, "version"))
				print_field(key, value);
	}
	putchar('\n');
}

struct log {
	struct audit_filter filter;
	const char *last;
	bool json, follow, system;

	/* Under --last, lines wait in a ring until the end of the log is known. */
	json_t *ring;
	uint64_t ring_size, passed;
};

#define AT(field) offsetof(struct log, field)

static const struct option_row rows[] = {
	{ "--agent", "NAME", OPTION_LIST, AT(filter.agent), "only this agent's lines" },
	{ "--session", "ID", OPTION_LIST, AT(filter.session), "only this session's lines" },
	{ "--event", "EVENT", OPTION_LIST, AT(filter.event),
	  "only run, session, request, call, mark, cleared, omitted or release lines" },
	{ "--outcome", "OUTCOME", OPTION_LIST, AT(filter.outcome), "only runs that ended so" },
	{ "--verdict", "VERDICT", OPTION_LIST, AT(filter.verdict),
	  "only requests and calls that were allowed, or denied" },
	{ "--host", "HOST", OPTION_LIST, AT(filter.host), "only requests to this host" },
	{ "--since", "WHEN", OPTION_TEXT, AT(filter.since),
	  "nothing older than 90m, or than 2026-01-31T23:59 (UTC)" },
	{ "--last", "N", OPTION_TEXT, AT(last), "only the last N lines that pass the filters" },
	{ "--follow", NULL, OPTION_SWITCH, AT(follow), "go on printing lines as they are written" },
	{ "--system", NULL, OPTION_SWITCH, AT(system), "read the log in " PLACE_SYSTEM_LOG },
	{ "--json", NULL, OPTION_SWITCH, AT(json), "print one JSON object a line" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl log", "", rows, "every line of your own log, oldest first",
		     "osaboxctl log --verdict denied --since 1h");

static void
show(const struct log *log, json_t *line)
{
	if (log->json)
		print_json(line);
	else
		print_line(line);
}

static void
consider(json_t *line, void *context)
{
	struct log *log = context;

	if (!audit_filter_passes(&log->filter, line))
		return;
	if (!log->ring)
		show(log, line);
	else if (log->passed < log->ring_size)
		json_array_append(log->ring, line);
	else if (log->ring_size > 0)
		json_array_set(log->ring, log->passed % log->ring_size, line);
	log->passed++;
}

static void
empty_ring(struct log *log)
{
	AUTO_JSON json_t *ring = TAKE(log->ring);
	size_t count = json_array_size(ring);

	for (size_t i = 0; i < count; i++)
		show(log, json_array_get(ring, (log->passed + i) % count));
}

/* Returns false once nobody reads our output, which no write tells us while the log is quiet. */
static bool
pause_for_more(void)
{
	return fflush(stdout) == 0 &&
	       poll(&(struct pollfd){ .fd = STDOUT_FILENO }, 1, FOLLOW_INTERVAL_MS) <= 0;
}

static int
print_log(struct log *log, struct arena *arena)
{
	struct audit_reader reader = { .visit = consider, .context = log, .patient = log->follow };
	const char *path = log->system ? PLACE_SYSTEM_LOG : place_path(arena, PLACE_STATE);
	int status;

	if (!path)
		return error_set(-ENOENT, "this account has no home directory. "
					  "Set HOME or XDG_STATE_HOME.");
	log->ring = log->last ? must(json_array()) : NULL;
	do {
		status = audit_reader_read(&reader, path);
		empty_ring(log);
		if (reader.damaged > 0)
			say("left out %zu damaged line%s of the log in %s. Was the disk full?",
			    reader.damaged, reader.damaged == 1 ? "" : "s", path);
		reader.damaged = 0;
	} while (status == 0 && log->follow && pause_for_more());
	audit_reader_close(&reader);
	if (status == -EACCES && log->system)
		return error_set(status, "cannot read the log in %s: %m. Ask as root.", path);
	return status < 0 ? error_set(status, "%s: %s", path, error_text()) : 0;
}

static int
read_arguments(struct log *log, int argc, char **argv, struct arena *arena)
{
	TRY(options_parse_all(&table, argc, argv, arena, log));
	if (log->last && units_parse_count(log->last, &log->ring_size) < 0)
		return error_set(-EINVAL, "--last takes a number of lines, such as 20, not \"%s\".",
				 log->last);
	return audit_filter_prepare(&log->filter);
}

int
log_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct log log = { 0 };

	if (read_arguments(&log, argc, argv, &arena) < 0)
		return print_error(EXIT_USAGE);
	return print_log(&log, &arena) < 0 ? print_error(EXIT_FAILURE) : EXIT_SUCCESS;
}
