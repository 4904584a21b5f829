#include "gateway/mcp/catalog.h"

#include <unistd.h>

#include "base/buffer.h"
#include "base/units.h"
#include "gateway/rpc/rpc.h"

#define NAMES_SHOWN 12 /* of a list, in a description */
#define SPELL(number) #number
#define NUMBER(macro) SPELL(macro)

#define EXEC (1 << TOOL_EXEC_COMMAND)
#define STDIN (1 << TOOL_WRITE_STDIN)
#define READ (1 << TOOL_READ_FILE)
#define WRITE (1 << TOOL_WRITE_FILE)
#define FETCH (1 << TOOL_FETCH)
#define PUBLISH (1 << TOOL_PUBLISH_PORT)
#define LIST (1 << TOOL_LIST_CHANGES)
#define UNDO (1 << TOOL_UNDO_CHANGES)
#define JOBS (EXEC | STDIN)
#define ALL ((1 << TOOL_COUNT) - 1)

#define READS_ONLY (READ | FETCH | LIST)
#define DESTROYS (JOBS | WRITE | UNDO)
#define IDEMPOTENT (READS_ONLY | WRITE | PUBLISH)

enum type {
	TEXT,
	PATH,
	BYTES, /* text that may hold a NUL */
	COUNT,
	SWITCH,
	TEXTS,
	OBJECT,
	OBJECTS,
};

static const struct {
	const char *name, *items, *expected;
} types[] = {
	[TEXT] = { "string", NULL, "a string with no NUL" },
	[PATH] = { "string", NULL, "a string with no NUL, and no ~ for a home: write it out" },
	[BYTES] = { "string", NULL, "a string" },
	[COUNT] = { "integer", NULL, "a whole number, 0 or more" },
	[SWITCH] = { "boolean", NULL, "true or false" },
	[TEXTS] = { "array", "string", "a list of strings, none of them empty or with a NUL" },
	[OBJECT] = { "object", NULL, NULL },
	[OBJECTS] = { "array", "object", NULL },
};

static const struct {
	const char *name, *title, *description;
} tools[TOOL_COUNT] = {
	[TOOL_EXEC_COMMAND] = { "exec_command", "Run a command",
				"Runs a shell command. If it is still running after "
				"yield_time_ms, you get a `job` for write_stdin. Files and "
				"background processes last between calls; cd and export do not." },
	[TOOL_WRITE_STDIN] = { "write_stdin", "Continue a job",
			       "Gets a job's new output, and its exit code once it has ended. Can "
			       "first send it input, or kill it." },
	[TOOL_READ_FILE] = { "read_file", "Read a file",
			     "Reads a text file in the sandbox. A long one comes in pieces." },
	[TOOL_WRITE_FILE] = { "write_file", "Write a file",
			      "Creates or replaces a file in the sandbox, and its directories." },
	[TOOL_FETCH] = { "fetch", "Fetch a URL", "Gets a URL as text, and follows redirects." },
	[TOOL_PUBLISH_PORT] = { "publish_port", "Publish a port",
				"Lets the user reach a server in the sandbox, at the address that "
				"this returns. Commands reach it without this." },
	[TOOL_LIST_CHANGES] = { "list_changes", "List changes",
				"Lists the files that this session, or one command, has changed in "
				"the work directory." },
	[TOOL_UNDO_CHANGES] = { "undo_changes", "Undo changes",
				"Takes back all that this session, or one command, has changed in "
				"the work directory. A file that was changed since is left "
				"alone." },
};

struct field {
	const char *name;
	enum type type;
	unsigned tools, needed_by;
	const char *description;
};

/* Nothing here names an agent, a trust, a level or a grant: only the command line does. */
static const struct field inputs[] = {
	{ "cmd", TEXT, EXEC, EXEC, "The command." },
	{ "workdir", PATH, EXEC, 0, "Where it starts. Default: the work directory." },
	{ "tty", SWITCH, EXEC, 0, "Give it a terminal, for an interactive program." },
	{ "job", TEXT, STDIN, STDIN, "From exec_command." },
	{ "chars", BYTES, STDIN, 0, "Input to send. End a line with \\n." },
	{ "close", SWITCH, STDIN, 0, "End its input." },
	{ "kill", SWITCH, STDIN, 0, "End it, and all that it has started." },
	{ "yield_time_ms", COUNT, JOBS, 0,
	  "How long to wait for its end. Default: " NUMBER(TOOL_WAIT_DEFAULT_MS) ", or " NUMBER(
		  TOOL_WAIT_TYPED_MS) " after input." },
	{ "path", PATH, READ | WRITE, READ | WRITE, "Absolute, or from the work directory." },
	{ "offset", COUNT, READ, 0, "The byte to start at." },
	{ "content", BYTES, WRITE, WRITE, "All of the file's text." },
	{ "url", TEXT, FETCH, FETCH, "An https URL." },
	{ "max_output", COUNT, JOBS | READ | FETCH, 0,
	  "The most bytes to return. Default: " NUMBER(TOOL_OUTPUT_DEFAULT) "." },
	{ "port", COUNT, PUBLISH, PUBLISH, "The port that the server listens on." },
	{ "id", TEXT, LIST | UNDO, 0, "Only the command whose result had this `id`." },
	{ "paths", TEXTS, UNDO, 0, "Only these files or directories." },
};

/* None is always there, since a failure may have only its `message`. */
static const struct field outputs[] = {
	{ "output", TEXT, JOBS | FETCH, 0, NULL },
	{ "exit_code", COUNT, JOBS, 0, "Once it has ended." },
	{ "job", TEXT, JOBS, 0, "While it runs." },
	{ "id", TEXT, JOBS | WRITE, 0, NULL },
	{ "content", TEXT, READ, 0, NULL },
	{ "next_offset", COUNT, READ, 0, "If there is more." },
	{ "address", TEXT, PUBLISH, 0, NULL },
	{ "host_port", COUNT, PUBLISH, 0, NULL },
	{ "changes", OBJECT, JOBS | WRITE, 0, "Lists of paths: added, modified, deleted." },
	{ "added", TEXTS, LIST | UNDO, 0, NULL },
	{ "modified", TEXTS, LIST | UNDO, 0, NULL },
	{ "deleted", TEXTS, LIST | UNDO, 0, NULL },
	{ "skipped", TEXTS, LIST | UNDO, 0, "Changes to these cannot be restored." },
	{ "conflicts", TEXTS, UNDO, 0, "Changed since, and left alone." },
	{ "truncated", SWITCH, LIST | UNDO, 0, NULL },
	{ "held", TEXTS, JOBS | WRITE | LIST, 0, "Set aside until the user accepts them." },
	{ "hints", OBJECTS, JOBS | READ | WRITE | FETCH, 0, "Why something was denied." },
	{ "sources", OBJECTS, JOBS | READ | WRITE | FETCH, 0,
	  "Untrusted input that narrowed the session." },
	{ "message", TEXT, ALL, 0, NULL },
};

static const json_t *
workspace(const json_t *sandbox, const char *key)
{
	return json_object_get(json_object_get(sandbox, "workspace"), key);
}

static bool
is_offered(const json_t *sandbox, enum tool tool)
{
	if (tool == TOOL_FETCH)
		return json_array_size(json_object_get(sandbox, "allow")) > 0;
	if (tool == TOOL_PUBLISH_PORT)
		return json_array_size(json_object_get(sandbox, "publish")) > 0;
	return !((LIST | UNDO) & 1 << tool) || json_is_true(workspace(sandbox, "snapshot"));
}

/* It leaves out the exceptions among patterns. */
static void
add_names(struct buffer *text, const char *heading, const json_t *names)
{
	size_t index, count = 0;
	const json_t *name;

	json_array_foreach(names, index, name) {
		if (*json_string_value(name) == '!' || ++count > NAMES_SHOWN)
			continue;
		if (count == 1)
			buffer_printf(text, " %s: %s", heading, json_string_value(name));
		else
			buffer_printf(text, ", %s", json_string_value(name));
	}
	if (count > 0)
		buffer_printf(text, count > NAMES_SHOWN ? " and more." : ".");
}

/* Models write for bash. Only an image has other programs than the host. */
const char *
catalog_shell(const json_t *sandbox)
{
	bool has_image = json_is_string(json_object_get(sandbox, "image"));

	return !has_image && access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

static bool
has_network(const json_t *sandbox)
{
	return !same(json_get_text(sandbox, "egress"), "none");
}

/* What is hidden or held is told by its patterns, which say nothing of what the host has. */
static void
describe_walls(struct buffer *text, const json_t *sandbox)
{
	const json_t *memory = json_object_get(json_object_get(sandbox, "limits"), "memory");
	const json_t *rule;
	size_t index;

	buffer_printf(text, " The shell is %s, and starts in %s.", catalog_shell(sandbox),
		      json_get_text(sandbox, "chdir"));
	if (json_integer_value(json_object_get(sandbox, "rung")) == 0) {
		buffer_printf(text, " There is no sandbox: it has all of the user's rights.");
		return;
	}
	buffer_printf(text, " It runs in a sandbox, with a /tmp and a localhost of its own.");
	add_names(text, "Writable", json_object_get(sandbox, "writable"));
	add_names(text, "Hidden", workspace(sandbox, "hide"));
	add_names(text, "Changes wait for the user's consent in", workspace(sandbox, "hold"));
	if (!has_network(sandbox))
		buffer_printf(text, " No network.");
	add_names(text, "HTTPS only to", json_object_get(sandbox, "allow"));
	json_array_foreach(json_object_get(sandbox, "egress_rules"), index, rule) {
		add_names(text, "TLS to", json_object_get(rule, "tunnel"));
		add_names(text, "TCP to", json_object_get(rule, "tcp"));
	}
	if (json_is_integer(memory))
		buffer_printf(text, " Memory: %s.", units_size(json_integer_value(memory)).text);
}

static json_t *
describe(const json_t *sandbox, enum tool tool)
{
	AUTO_BUFFER struct buffer text = { .limit = SIZE_MAX / 4 };

	buffer_printf(&text, "%s", tools[tool].description);
	if (tool == TOOL_EXEC_COMMAND)
		describe_walls(&text, sandbox);
	if (tool == TOOL_FETCH)
		add_names(&text, "Hosts", json_object_get(sandbox, "allow"));
	if (tool == TOOL_PUBLISH_PORT)
		add_names(&text, "Ports", json_object_get(sandbox, "publish"));
	return json_from_text(buffer_bytes(&text));
}

static json_t *
schema(const struct field *fields, size_t count, enum tool tool)
{
	json_t *properties = must(json_object()), *required = must(json_array());

	for (const struct field *field = fields; field < fields + count; field++) {
		const char *items = types[field->type].items;

		if (field->tools & 1 << tool)
			json_object_set_new(
				properties, field->name,
				json_pack("{ss so* ss*}", "type", types[field->type].name, "items",
					  items ? json_pack("{ss}", "type", items) : NULL,
					  "description", field->description));
		if (field->needed_by & 1 << tool)
			json_array_append_new(required, json_string(field->name));
	}
	return must(json_pack("{ss so so sb}", "type", "object", "properties", properties,
			      "required", required, "additionalProperties", false));
}

static json_t *
annotations(const json_t *sandbox, enum tool tool)
{
	int bit = 1 << tool;

	return json_pack("{sb sb sb sb}", "readOnlyHint", READS_ONLY & bit, "destructiveHint",
			 DESTROYS & bit, "idempotentHint", IDEMPOTENT & bit, "openWorldHint",
			 ((JOBS | FETCH) & bit) && has_network(sandbox));
}

json_t *
catalog_list(const json_t *sandbox)
{
	json_t *list = must(json_array());

	for (enum tool tool = 0; tool < TOOL_COUNT; tool++)
		if (is_offered(sandbox, tool))
			json_array_append_new(
				list,
				json_pack("{ss ss so so so so}", "name", tools[tool].name, "title",
					  tools[tool].title, "description", describe(sandbox, tool),
					  "inputSchema", schema(inputs, COUNT_OF(inputs), tool),
					  "outputSchema", schema(outputs, COUNT_OF(outputs), tool),
					  "annotations", annotations(sandbox, tool)));
	return list;
}

int
catalog_find(const json_t *sandbox, const char *name)
{
	for (enum tool tool = 0; tool < TOOL_COUNT; tool++)
		if (same(tools[tool].name, name) && is_offered(sandbox, tool))
			return (int)tool;
	return error_set(-ENOENT, "this sandbox has no tool \"%.100s\". See tools/list.", name);
}

static bool
has_type(const json_t *value, enum type type)
{
	double number = json_number_value(value);
	const json_t *item;
	size_t index;

	switch (type) {
	case TEXT:
		return rpc_text(value) != NULL;
	case PATH: /* or a model would make a directory named ~, and then try to remove it */
		return rpc_text(value) && !same(rpc_text(value), "~") &&
		       !starts_with(rpc_text(value), "~/");
	case BYTES:
		return json_is_string(value);
	case COUNT: /* for JSON Schema, 5.0 is an integer too */
		return json_is_number(value) && number >= 0 && number < (double)INT64_MAX &&
		       number == (double)(int64_t)number;
	case SWITCH:
		return json_is_boolean(value);
	default:
		json_array_foreach(value, index, item)
			if (!rpc_text(item) || !*rpc_text(item))
				return false;
		return json_is_array(value);
	}
}

static int
check_argument(enum tool tool, const char *name, const json_t *value)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings known = { 0 };

	FOR_EACH(field, inputs) {
		if (!(field->tools & 1 << tool))
			continue;
		if (same(field->name, name) && !has_type(value, field->type))
			return error_set(-EINVAL, "`%s` must be %s.", name,
					 types[field->type].expected);
		strings_add(&arena, &known, field->name);
	}
	if (strings_contain(&known, name))
		return 0;
	return error_set(-EINVAL, "%s has no argument `%.100s`. It takes: %s.", tools[tool].name,
			 name, strings_join(&arena, &known, ", "));
}

int
catalog_check(enum tool tool, json_t *arguments)
{
	const char *name;
	json_t *value;
	void *next;

	json_object_foreach_safe(arguments, next, name, value)
	{
		if (json_is_null(value))
			json_object_del(arguments, name);
		else
			TRY(check_argument(tool, name, value));
	}
	FOR_EACH(field, inputs)
		if ((field->needed_by & 1 << tool) && !json_object_get(arguments, field->name))
			return error_set(-EINVAL, "%s needs `%s`: %s.", tools[tool].name,
					 field->name, types[field->type].expected);
	return 0;
}
