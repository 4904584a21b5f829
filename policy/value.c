#include "policy/value.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>

#include "base/error.h"
#include "base/places.h"
#include "base/units.h"
#include "policy/spelling.h"
#include "workspace/pattern.h"

#define NAME_LENGTH_MAX 128
#define QUOTED_MAX 200

int
value_refuse(const char *text, const char *why)
{
	return error_set(-EINVAL, "cannot use \"%.*s%s\": %s", QUOTED_MAX, text,
			 strlen(text) > QUOTED_MAX ? "..." : "", why);
}

static int
check_characters(const struct syntax_entry *entry, const char *characters, const char *why)
{
	return syntax_made_of(entry->text, characters) ? 0 : value_refuse(entry->text, why);
}

/* ASCII only, because names ignore case, and that of other letters depends on the locale. */
int
value_name(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	TRY(check_characters(entry, SYNTAX_WORD "-.@",
			     "a name is one word of ASCII letters, digits and _ - . @"));
	if (strlen(entry->text) > NAME_LENGTH_MAX)
		return value_refuse(entry->text, "a name has at most 128 characters. Shorten it.");
	syntax_lower(entry->text);
	return 0;
}

/* Most characters are legal in a path, so a slip would otherwise name a file that is not there. */
static int
check_path(const struct syntax_entry *entry)
{
	const char *text = entry->text;

	if (strlen(text) >= PATH_MAX)
		return value_refuse(text, "it is longer than any path can be.");
	if (entry->quoted)
		return 0;
	if (strpbrk(text, "*?$"))
		return value_refuse(text,
				    "a path takes no wildcard or variable. Write it out, or put it "
				    "in quotes if that is its name.");
	if (strpbrk(text, "#;\\\"\t") || strstr(text, " /") || strstr(text, " ~"))
		return value_refuse(text, "put commas between paths, a space before a comment, and "
					  "quotes around a whole path that holds # ; \\ or \".");
	return 0;
}

/* Drops "." and doubled or final slashes. ".." cannot be dropped without asking the disk. */
static int
tidy_path(struct arena *arena, const char *path, struct syntax_entry *entry)
{
	char *rest = arena_copy(arena, path), *tidy = arena_copy(arena, path), *end = tidy;

	for (const char *part; (part = strsep(&rest, "/"));) {
		if (same(part, ".."))
			return value_refuse(entry->text, "write the path without \"..\".");
		if (*part && !same(part, "."))
			end = stpcpy(end > tidy || *path == '/' ? stpcpy(end, "/") : end, part);
	}
	entry->text = end > tidy ? tidy : arena_copy(arena, *path == '/' ? "/" : ".");
	return 0;
}

int
value_path(struct arena *arena, struct syntax_entry *entry)
{
	const char *path = entry->text;

	if (same(path, "~") || starts_with(path, "~/")) {
		/* An account without a home must still be able to use the rest of the policy. */
		const char *home = place_home(arena);

		path = arena_printf(arena, "%s%s", home ? home : "/nonexistent", path + 1);
	}
	if (*path != '/')
		return value_refuse(path, "a path must start with / or ~/.");
	TRY(check_path(entry));
	return tidy_path(arena, path, entry);
}

int
value_protected_path(struct arena *arena, struct syntax_entry *entry)
{
	const char *path = entry->text;

	if (!*path || *path == '/' || starts_with(path, "~/"))
		return value_refuse(
			path, "write a path relative to the work directory, such as .git/hooks.");
	TRY(check_path(entry));
	if (!entry->quoted && strchr(path, ' '))
		return value_refuse(
			path,
			"put commas between paths, and quotes around each one that holds a space.");
	return tidy_path(arena, path, entry);
}

int
value_file_pattern(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	const char *fault = pattern_fault(entry->text);

	if (strlen(entry->text) >= PATH_MAX)
		fault = "it is longer than any path can be.";
	if (!entry->quoted && strpbrk(entry->text, " \t#;\""))
		fault = "put commas between patterns, a space before a comment, and quotes around "
			"a whole pattern that holds a space, # or ;";
	return fault ? value_refuse(entry->text, fault) : 0;
}

/* The length of the variable's name that `text` starts with. */
static size_t
variable_length(const char *text)
{
	return isdigit((uint8_t)*text) ? 0 : strspn(text, SYNTAX_WORD);
}

int
value_variable(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	if (!*entry->text || entry->text[variable_length(entry->text)])
		return value_refuse(entry->text,
				    "write the name of one variable, such as API_TOKEN.");
	return 0;
}

int
value_pattern(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	return check_characters(entry, SYNTAX_WORD "*?",
				"write names of variables with commas between them, "
				"such as LANG, LC_*.");
}

int
value_assignment(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	const char *text = entry->text;

	if (variable_length(text) == 0 || text[variable_length(text)] != '=')
		return value_refuse(text,
				    "write NAME=VALUE, with no space before the =, and with quotes "
				    "around a value that holds a comma.");
	if (entry->quoted)
		return 0;
	for (const char *at = text; (at = strpbrk(at, SYNTAX_BLANKS));) {
		size_t length = variable_length(++at);

		if (length > 0 && at[length] == '=')
			return value_refuse(
				text,
				"put a comma between two variables, or quotes around one value.");
	}
	return 0;
}

static bool
is_variable(const char *text, const char *name, size_t length)
{
	return variable_length(text) == length && strncmp(text, name, length) == 0;
}

bool
value_needs_shell(const char *assignment)
{
	const char *equals = strchr(assignment, '=');

	/* After a space it is likely a command line, such as GIT_SSH_COMMAND, which a shell reads.
	 */
	for (const char *at = equals + 1; *at && *at != ' '; at++) {
		const char *name = at + 1 + (at[1] == '{');

		if (*at == '~' && (at == equals + 1 || at[-1] == ':') && strchr("/:", at[1]))
			return true;
		if (*at == '$' && (is_variable(name, "PATH", strlen("PATH")) ||
				   is_variable(name, "HOME", strlen("HOME")) ||
				   is_variable(name, assignment, equals - assignment)))
			return true;
	}
	return false;
}

int
value_tool_path(struct arena *arena, struct syntax_entry *entry)
{
	const char *text = entry->text, *rest, *place;
	struct syntax_entry below = *entry;

	if (*text != '$')
		return value_path(arena, entry);
	rest = text + 1 + variable_length(text + 1);
	if (rest == text + 1 || (*rest && *rest != '/'))
		return value_refuse(text, "write $NAME or $NAME/path.");
	below.text = arena_printf(arena, "/%s", rest);
	TRY(value_path(arena, &below));
	/* What the variable holds is no fault of the policy's. */
	place = getenv(arena_copy_bytes(arena, text + 1, rest - text - 1));
	if (!place || *place != '/' || strstr(arena_printf(arena, "%s/", place), "/../"))
		return 0;
	return tidy_path(arena, arena_printf(arena, "%s%s", place, rest), entry);
}

int
value_tool_assignment(struct arena *arena, struct syntax_entry *entry)
{
	struct syntax_entry path = { .quoted = true };

	TRY(value_assignment(arena, entry));
	path.text = strchr(entry->text, '=') + 1;
	if (!same(path.text, "~") && !starts_with(path.text, "~/"))
		return 0;
	TRY(value_path(arena, &path));
	entry->text = arena_printf(arena, "%.*s=%s", (int)variable_length(entry->text), entry->text,
				   path.text);
	return 0;
}

int
value_ports(struct arena *arena, struct syntax_entry *entry)
{
	uint16_t first, last;

	TRY(units_parse_ports(entry->text, &first, &last));
	entry->text = first == last ? arena_printf(arena, "%u", first)
				    : arena_printf(arena, "%u-%u", first, last);
	return 0;
}

int
value_method(struct arena *arena, struct syntax_entry *entry)
{
	static char *const methods[] = {
		"GET",    "HEAD",     "POST",      "PUT",   "PATCH", "DELETE", "OPTIONS", "QUERY",
		"REPORT", "PROPFIND", "PROPPATCH", "MKCOL", "COPY",  "MOVE",   "LOCK",    "UNLOCK",
	};
	const struct strings known = { (char **)methods, COUNT_OF(methods) };

	FOR_EACH(method, methods) {
		if (strcasecmp(*method, entry->text) == 0) {
			entry->text = arena_copy(arena, *method);
			return 0;
		}
	}
	if (strpbrk(entry->text, SYNTAX_BLANKS))
		return value_refuse(entry->text, "put commas between methods.");
	return error_set(-EINVAL, "unknown method \"%.80s\". %s", entry->text,
			 spelling_advice(arena, entry->text, &known));
}

int
value_header(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	return check_characters(
		entry, SYNTAX_WORD "-",
		"write names of headers with commas between them, such as X-Api-Key.");
}

int
value_user(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	return check_characters(entry, SYNTAX_WORD "-.@$",
				"write names of accounts, with commas between them.");
}

int
value_word(struct arena *arena UNUSED, struct syntax_entry *entry)
{
	return check_characters(entry, SYNTAX_WORD "-.@:/+",
				"write one word of ASCII letters, digits and _ - . @ : / +");
}

bool
value_is_list(value_check *kind, const struct syntax_entry *entry)
{
	for (const char *at = entry->text; entry->enclosed && (at = strchr(at, ','));) {
		const char *next = ++at;

		next += strspn(next, SYNTAX_BLANKS);
		if (kind == value_path && *next != '/' && *next != '~')
			continue;
		if (kind == value_tool_path && !strspn(next, "/~$"))
			continue;
		if (kind == value_protected_path && next == at)
			continue;
		if ((kind == value_assignment || kind == value_tool_assignment) &&
		    next[variable_length(next)] != '=')
			continue;
		return true;
	}
	return false;
}
