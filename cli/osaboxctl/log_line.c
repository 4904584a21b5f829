/* A line of the audit log, for a person to read. */
#include <stdio.h>

#include "audit/audit.h"
#include "cli/osaboxctl/log.h"
#include "cli/osaboxctl/print.h"

static void
print_target(const json_t *line)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *method = json_string_value(json_object_get(line, "method"));
	const char *host = json_string_value(json_object_get(line, "host"));
	const char *path = json_string_value(json_object_get(line, "path"));

	print_word(method ? method : "?");
	putchar(' ');
	print_word(arena_printf(&arena, "%s:%lld%s", host ? host : "?",
				json_integer_value(json_object_get(line, "port")),
				path ? path : ""));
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
void
log_line_print(json_t *line)
{
	const char *event = json_string_value(json_object_get(line, "event")) ?: "?", *key;
	const struct layout *layout = layout_of(event, json_object_get(line, "version"));
	json_t *value;

	print_value(json_object_get(line, "time"));
	putchar(' ');
	print_word(event);
	if (layout) {
		FOR_EACH(shown, layout->keys)
			if (*shown)
				print_field(label_of(*shown), json_object_get(line, *shown));
		printf(" -- ");
		layout->print_subject(line);
	} else {
		json_object_foreach(line, key, value)
			if (!same(key, "time") && !same(key, "event") && !same(key, "version"))
				print_field(key, value);
	}
	putchar('\n');
}
