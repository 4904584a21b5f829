/* osaboxctl log: the audit log, oldest line first. */
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/osaboxctl/commands.h"
#include "plan/audit/audit.h"

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_"

struct log_options {
	bool json;
};

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct log_options, json),
	  "print the lines as they are stored" },
};
static const struct option_table table = OPTION_TABLE("osaboxctl log", "", rows);

/* What is shown of a run between its time and its command, where it has a value. */
static const struct {
	const char *key, *label;
} run_fields[] = {
	{ "agent", "agent" },     { "trust", "trust" },       { "session", "session" },
	{ "level", "level" },     { "outcome", "outcome" },   { "exit_code", "status" },
	{ "wall_ms", "ms" },      { "limits_hit", "limits" }, { "workdir", "workdir" },
	{ "message", "message" },
};

/* Quoted unless it is plain, so that no text can pass for a field or an argument of its own. */
static void
print_word(const char *text)
{
	AUTO_FREE char *safe = text_escape(text);

	if (safe[0] && safe[strspn(safe, PLAIN_CHARACTERS)] == '\0') {
		printf("%s", safe);
		return;
	}
	putchar('\'');
	for (const char *at = safe; *at; at++) {
		if (*at == '\'')
			printf("'\\'");
		putchar(*at);
	}
	putchar('\'');
}

static void
print_value(const json_t *value)
{
	AUTO_FREE char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);

	print_word(json_is_string(value) ? json_string_value(value) : dumped ? dumped : "?");
}

static void
print_list(const json_t *list, char separator)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		if (i > 0)
			putchar(separator);
		print_value(json_array_get(list, i));
	}
}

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

static void
print_run(const json_t *line)
{
	FOR_EACH(field, run_fields)
		print_field(field->label, json_object_get(line, field->key));
	printf(" -- ");
	print_list(json_object_get(line, "argv"), ' ');
	if (json_is_true(json_object_get(line, "argv_truncated")))
		printf(" [cut]");
}

/* An event or a version that this program does not know is shown field by field. */
static void
print_line(json_t *line)
{
	const char *event = json_string_value(json_object_get(line, "event")), *key;
	json_t *value;

	print_value(json_object_get(line, "time"));
	putchar(' ');
	print_word(event ? event : "?");
	if (event && same(event, "run") &&
	    json_integer_value(json_object_get(line, "version")) == AUDIT_VERSION) {
		print_run(line);
	} else {
		json_object_foreach(line, key, value)
			if (!same(key, "time") && !same(key, "event") && !same(key, "version"))
				print_field(key, value);
	}
	putchar('\n');
}

/* Takes `fd` over, and adds the lines that are not JSON objects to `damaged`. */
static int
print_file(int fd, const struct log_options *options, size_t *damaged)
{
	FILE *file = must(fdopen(fd, "r"));
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	ssize_t length;
	int status = 0;

	while ((length = getline(&text, &size, file)) > 0) {
		AUTO_JSON json_t *line = json_loadb(text, length, 0, NULL);

		if (!json_is_object(line))
			*damaged += !same(text, "\n");
		else if (options->json)
			printf("%s%s", text, text[length - 1] == '\n' ? "" : "\n");
		else
			print_line(line);
	}
	if (ferror(file))
		status = error_set(-errno, "cannot read the audit log: %m.");
	(void)fclose(file);
	return status;
}

static int
print_log(const struct log_options *options)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = place_path(&arena, PLACE_STATE);
	AUTO_CLOSE int directory = -1;
	int files[AUDIT_FILES], count, status = 0;
	size_t damaged = 0;

	if (!path)
		return error_set(-ENOENT, "this account has no home directory. "
					  "Set HOME or XDG_STATE_HOME.");
	directory = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0);
	if (directory == -ENOENT)
		return 0;
	if (directory < 0)
		return error_set(directory, "cannot open %s: %m. Check XDG_STATE_HOME.", path);
	count = audit_open_history(directory, files);
	TRY(count);
	for (int i = 0; i < count; i++)
		if (print_file(files[i], options, &damaged) < 0)
			status = -EIO;
	if (damaged > 0)
		say("left out %zu damaged line%s of the log in %s. Was the disk full?", damaged,
		    damaged == 1 ? "" : "s", path);
	return status;
}

int
log_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	struct log_options options = { 0 };
	bool understood = options_parse_all(&table, argc, argv, NULL, &options) >= 0;

	if (understood && print_log(&options) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return understood ? EXIT_FAILURE : EXIT_USAGE;
}
