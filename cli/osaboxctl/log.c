/* osaboxctl log: the audit log, oldest line first. */
#include "cli/osaboxctl/log.h"

#include <poll.h>
#include <unistd.h>

#include "audit/reader.h"
#include "base/places.h"
#include "base/units.h"
#include "cli/osaboxctl/commands.h"
#include "cli/osaboxctl/print.h"

#define FOLLOW_INTERVAL_MS 200

struct log {
	struct log_filter filter;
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
	  "only run, request, call, omitted or release lines" },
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
static const struct option_table table = OPTION_TABLE("osaboxctl log", "", rows);

static void
show(const struct log *log, json_t *line)
{
	if (log->json)
		print_json(line);
	else
		log_line_print(line);
}

static void
consider(json_t *line, void *context)
{
	struct log *log = context;

	if (!log_filter_passes(&log->filter, line))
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
understand(struct log *log, int argc, char **argv, struct arena *arena)
{
	TRY(options_parse_all(&table, argc, argv, arena, log));
	if (log->last && units_parse_count(log->last, &log->ring_size) < 0)
		return error_set(-EINVAL, "--last takes a number of lines, such as 20, not \"%s\".",
				 log->last);
	return log_filter_prepare(&log->filter);
}

int
log_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct log log = { 0 };
	bool understood = understand(&log, argc, argv, &arena) >= 0;

	if (understood && print_log(&log, &arena) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return understood ? EXIT_FAILURE : EXIT_USAGE;
}
