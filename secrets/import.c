#include "secrets/import.h"

#include <ctype.h>
#include <jansson.h>

#include "base/error.h"
#include "secrets/entries.h"

#define BLANKS " \t"

static int
add_entry(struct buffer *entries, const char *name, const char *value, size_t length)
{
	if (entries_find(entries, name))
		return error_set(-EINVAL, "this name came before (letter case aside). Keep one.");
	return entries_set(entries, name, value, length);
}

static int
add_member(struct buffer *entries, const char *name, const json_t *value)
{
	if (!json_is_string(value))
		return error_set(-EINVAL,
				 "the value is not a string. Write {\"NAME\": \"VALUE\"}.");
	return add_entry(entries, name, json_string_value(value), json_string_length(value));
}

/* Jansson stops just past the token that it did not expect. */
static bool
follows_last_comma(const char *text, size_t end)
{
	if (end == 0 || text[--end] != '}')
		return false;
	while (end > 0 && isspace((unsigned char)text[end - 1]))
		end--;
	return end > 0 && text[end - 1] == ',';
}

/* Jansson's own messages quote the text near the fault. */
static const char *
describe_fault(const char *text, const json_error_t *fault)
{
	enum json_error_code code = json_error_code(fault);

	if (code == json_error_duplicate_key)
		return "this name came before. Keep one.";
	if (code == json_error_null_character)
		return "the value holds \\u0000, which no header can carry. Remove it.";
	if (code == json_error_invalid_syntax && follows_last_comma(text, fault->position))
		return "JSON allows no comma before the }. Remove it.";
	if (code == json_error_invalid_syntax && fault->position > 0 &&
	    strchr("/#", text[fault->position - 1]))
		return "JSON allows no comments. Remove this one.";
	return "this is not valid JSON in UTF-8. Correct it.";
}

static int
parse_json(const char *text, struct buffer *entries)
{
	json_error_t fault;
	json_auto_t *object = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
	size_t number = 0;
	const char *name;
	json_t *value;

	if (!object)
		return error_set(-EINVAL, "line %d, column %d: %s", fault.line, fault.column,
				 describe_fault(text, &fault));
	if (!json_is_object(object))
		return error_set(-EINVAL, "this is a list. Write {\"NAME\": \"VALUE\"}.");
	json_object_foreach(object, name, value) {
		int status = add_member(entries, name, value);

		number++;
		if (status < 0)
			return error_set(status, "member %zu: %s", number, error_text());
	}
	return 0;
}

static const char *
skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

static bool
is_blank_or_comment(const char *text)
{
	text = skip_blanks(text);
	return *text == '\0' || *text == '#';
}

/* Readers of .env files disagree on these, and a guess would store the wrong key. */
static int
check_literal(const char *at)
{
	if (at[0] == '\\' ||
	    (at[0] == '$' && (isalpha((unsigned char)at[1]) || (at[1] && strchr("_{(", at[1])))))
		return error_set(-EINVAL,
				 "variables and escapes are not expanded. If the $ or \\ is "
				 "part of the value, put the value in single quotes.");
	return 0;
}

static int
read_quoted(const char *at, struct buffer *value)
{
	char quote = *at++;

	for (; *at != quote; at++) {
		if (!*at)
			return error_set(-EINVAL,
					 "the quote is not closed. A value takes one line.");
		if (quote == '"' && at[0] == '\\' && at[1] && strchr("\"\\$", at[1]))
			at++;
		else if (quote == '"')
			TRY(check_literal(at));
		TRY(buffer_add(value, at, 1));
	}
	if (!is_blank_or_comment(at + 1))
		return error_set(-EINVAL, "text follows the closing quote. Quote the whole value.");
	return 0;
}

/* `at` is just past the "=". A # starts a comment only after a blank. */
static int
read_bare(const char *at, struct buffer *value)
{
	const char *start = skip_blanks(at), *end = start;

	for (at = start; *at && !(*at == '#' && strchr(BLANKS, at[-1])); at++) {
		TRY(check_literal(at));
		if (!strchr(BLANKS, *at))
			end = at + 1;
	}
	return buffer_add(value, start, end - start);
}

static int
parse_line(const char *at, struct buffer *entries)
{
	AUTO_BUFFER struct buffer name = { .limit = strlen(at) };
	AUTO_BUFFER struct buffer value = { .limit = strlen(at) };
	const char *start;

	if (is_blank_or_comment(at))
		return 0;
	at = skip_blanks(at);
	if (starts_with(at, "```"))
		return error_set(-EINVAL, "this is a Markdown fence. Keep only what it encloses.");
	if (*at == '{' || starts_with(at, "//") || starts_with(at, "/*"))
		return error_set(-EINVAL, "JSON allows no comments or other text before its {, "
					  "and .env only comments that start with #. Remove them.");
	if (starts_with(at, "export ") || starts_with(at, "export\t"))
		at = skip_blanks(at + strlen("export"));
	TRY(buffer_add(&name, at, strcspn(at, "=" BLANKS)));
	at = skip_blanks(at + buffer_length(&name));
	if (*at++ != '=')
		return error_set(-EINVAL,
				 "this is not NAME=VALUE. Correct it, or start it with #.");
	start = skip_blanks(at);
	if (*start == '`' || starts_with(start, "“") || starts_with(start, "‘"))
		return error_set(-EINVAL,
				 "the value is in backticks or curly quotes. Use ' or \".");
	TRY(*start == '"' || *start == '\'' ? read_quoted(start, &value) : read_bare(at, &value));
	return add_entry(entries, buffer_bytes(&name), buffer_bytes(&value), buffer_length(&value));
}

static int
parse_lines(const char *text, struct buffer *entries)
{
	for (size_t number = 1; *text; number++) {
		AUTO_BUFFER struct buffer line = { .limit = strcspn(text, "\r\n") };
		int status;

		TRY(buffer_add(&line, text, line.limit));
		status = parse_line(buffer_bytes(&line), entries);
		if (status < 0)
			return error_set(status, "line %zu: %s", number, error_text());
		text += line.limit;
		text += *text == '\r';
		text += *text == '\n';
	}
	return 0;
}

int
import_parse(const struct buffer *file, struct buffer *entries)
{
	const char *text = buffer_bytes(file);
	char first;

	if (strlen(text) != buffer_length(file))
		return error_set(-EINVAL, "this is UTF-16, or not text. Save it as UTF-8.");
	if (starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	first = text[strspn(text, BLANKS "\r\n")];
	TRY(first == '{' || first == '[' ? parse_json(text, entries) : parse_lines(text, entries));
	if (buffer_length(entries) == 0)
		return error_set(-EINVAL, "there is no secret in it. Write NAME=VALUE lines.");
	return 0;
}
