/*
 * inih splits keys from values. Left alone it would also cut long lines and section names,
 * pass over empty sections and take an indented key for a value, all without a word. So it is
 * fed one checked line at a time, and never sees a section, a comment or an indent.
 */
#include "policy/syntax.h"

#include <ctype.h>
#include <ini.h>

#include "base/error.h"
#include "base/text.h"

#define BOM "\xef\xbb\xbf"

struct reader {
	struct arena arena;
	const char *next, *end;
	struct syntax_line line;
	unsigned *number;
	syntax_handler *handle;
	void *context;
	int error;
};

/* What word processors and web pages leave behind, and the eye cannot tell from ASCII. */
static const struct {
	const char *first, *last, *name, *remedy; /* a space has no name, and needs no remedy */
} lookalikes[] = {
	{ "\u00a0", "\u00a0", NULL, NULL },
	{ "\u202f", "\u202f", NULL, NULL },
	{ "\u2000", "\u200a", NULL, NULL },
	{ "\u3000", "\u3000", NULL, NULL },
	{ "\u00ad", "\u00ad", "an invisible character", "Retype the line" },
	{ "\u200b", "\u200f", "an invisible character", "Retype the line" },
	{ "\u202a", "\u202e", "an invisible character", "Retype the line" },
	{ "\u2060", "\u2069", "an invisible character", "Retype the line" },
	{ BOM, BOM, "an invisible character", "Retype the line" },
	{ "\u2010", "\u2015", "a typographic dash", "Type -, or put the entry in straight quotes" },
	{ "\u2018", "\u201f", "a curly quote", "Type a straight one, \"" },
	{ "\uff0c", "\uff0c", "a wide comma", "Type a plain comma" },
};

char *
syntax_trim(struct arena *arena, const char *text, size_t length)
{
	for (; length > 0 && isblank((uint8_t)*text); length--)
		text++;
	while (length > 0 && isblank((uint8_t)text[length - 1]))
		length--;
	return arena_copy_bytes(arena, text, length);
}

char *
syntax_lower(char *text)
{
	for (char *at = text; *at; at++)
		if (*at >= 'A' && *at <= 'Z')
			*at += 'a' - 'A';
	return text;
}

static bool
is_quote(char character)
{
	return character == '"' || character == '\'';
}

/* Returns the length of an unusual space that starts here, else 0, or an error. */
static int
check_character(const char *at)
{
	if ((uint8_t)*at < 0x80)
		return 0;
	FOR_EACH(kind, lookalikes) {
		size_t length = strlen(kind->first);

		if (strnlen(at, length) < length || strncmp(at, kind->first, length) < 0 ||
		    strncmp(at, kind->last, length) > 0 || !text_is_utf8(at, length))
			continue;
		if (!kind->name)
			return (int)length;
		return error_set(-EINVAL, "this line holds %s. %s.", kind->name, kind->remedy);
	}
	return 0;
}

/*
 * Makes every space a plain one, and cuts off the comment, which starts at a # or ; that begins
 * a word. What stands in quotes is left as it is.
 */
static int
clean_line(char *text)
{
	char previous = ',', *end = text;

	for (const char *at = text; *at;) {
		bool begins_word = end == text || isblank((uint8_t)end[-1]) ||
				   (*text == '[' && previous == ']');
		const char *close =
			is_quote(*at) && strchr("=:,", previous) ? strchr(at + 1, *at) : NULL;
		int space = check_character(at);

		TRY(space);
		if ((*at == '#' || *at == ';') && begins_word)
			break;
		if (space > 0) {
			*end++ = ' ';
			at += space;
			continue;
		}
		do
			*end++ = *at++;
		while (close && at <= close);
		if (!isblank((uint8_t)end[-1]))
			previous = end[-1];
	}
	while (end > text && isblank((uint8_t)end[-1]))
		end--;
	*end = '\0';
	return 0;
}

/* These count in comments too, where an editor may show what follows as a line of its own. */
static int
check_controls(const char *text, size_t length)
{
	if (memchr(text, '\0', length) || starts_with(text, "\xff\xfe") ||
	    starts_with(text, "\xfe\xff"))
		return error_set(-EINVAL, "this line holds a NUL byte, so the file is UTF-16 or is "
					  "not text. Save it as UTF-8.");
	for (const char *at = text; *at; at++)
		if (((uint8_t)*at < ' ' && *at != '\t') || *at == 0x7f)
			return error_set(-EINVAL,
					 "this line holds the control character 0x%02x. Remove it.",
					 *at);
	if (strstr(text, "\u2028") || strstr(text, "\u2029") || strstr(text, "\xc2\x85"))
		return error_set(
			-EINVAL,
			"this line holds a Unicode line separator. Type a plain line break.");
	return 0;
}

static int
read_section(struct reader *reader)
{
	const char *text = reader->line.text, *close = strchr(text, ']');

	if (!close)
		return error_set(-EINVAL, "\"%.80s\" lacks its closing ]. Add it.", text);
	if (close[1])
		return error_set(-EINVAL, "there is text after the ]. Give it a line of its own.");
	reader->line.section = syntax_trim(&reader->arena, text + 1, close - text - 1);
	return 0;
}

/* A line ends with LF, CRLF or CR. */
static int
read_line(struct reader *reader)
{
	const char *start = reader->next, *stop = start;
	char *text;

	while (stop < reader->end && *stop != '\n' && *stop != '\r')
		stop++;
	reader->next = stop + (stop < reader->end);
	if (reader->next < reader->end && stop[0] == '\r' && stop[1] == '\n')
		reader->next++;
	++*reader->number;

	text = arena_copy_bytes(&reader->arena, start, stop - start);
	TRY(check_controls(text, stop - start));
	while (starts_with(text, BOM)) /* not only on line 1: files get joined */
		text += strlen(BOM);
	TRY(clean_line(text));
	reader->line = (struct syntax_line){ .indent = strspn(text, SYNTAX_BLANKS) };
	text += reader->line.indent;
	reader->line.text = text;
	if (!text_is_utf8(text, strlen(text)))
		return error_set(-EINVAL, "this line is not UTF-8. Save the file as UTF-8.");
	return *text == '[' ? read_section(reader) : 0;
}

static char *
feed_line(char *line, int size, void *context)
{
	struct reader *reader = context;

	while (reader->error == 0 && reader->next < reader->end) {
		reader->error = read_line(reader);
		if (reader->error < 0 || !*reader->line.text)
			continue;
		if (reader->line.section || !strpbrk(reader->line.text, "=:"))
			reader->error = reader->handle(reader->context, &reader->line);
		else if (strlen(reader->line.text) + 2 >= (size_t)size)
			reader->error =
				error_set(-EMSGSIZE, "this line is too long for the installed "
						     "inih. Continue the list on indented lines.");
		else
			return memcpy(line, reader->line.text, strlen(reader->line.text) + 1);
	}
	return NULL;
}

static int
take_pair(void *context, const char *section UNUSED, const char *key, const char *value)
{
	struct reader *reader = context;

	reader->line.key = key;
	reader->line.value = value;
	reader->error = reader->handle(reader->context, &reader->line);
	return true;
}

int
syntax_read(const char *text, size_t length, syntax_handler *handle, void *context,
	    unsigned *number)
{
	struct reader reader = {
		.next = text,
		.end = text + length,
		.number = number,
		.handle = handle,
		.context = context,
	};
	int status;

	ini_use_stack = false;
	ini_allow_inline_comments = false;
	ini_initial_alloc = ini_max_line = (int)length + 3;
	*number = 0;
	status = ini_parse_stream(feed_line, &reader, take_pair, &reader);
	arena_free(&reader.arena);
	if (reader.error == 0 && status != 0)
		return error_set(-EINVAL, "inih cannot read the file (its error %d).", status);
	return reader.error;
}

/* Quotes enclose a whole entry, or all that follows its first "=". Elsewhere they are text. */
static const char *
opening_quote(const char *entry, size_t length)
{
	const char *equals = memchr(entry, '=', length);

	if (is_quote(*entry))
		return entry;
	return equals && is_quote(equals[1]) ? equals + 1 : NULL;
}

int
syntax_next_entry(struct arena *arena, const char **rest, const char *separators,
		  struct syntax_entry *entry)
{
	const char *start = *rest, *open, *close;
	size_t length;

	while (*start && (isblank((uint8_t)*start) || strchr(separators, *start)))
		start++;
	if (!*start)
		return 0;
	length = strcspn(start, separators);
	open = opening_quote(start, length);
	if (!open) {
		*entry = (struct syntax_entry){ .text = syntax_trim(arena, start, length) };
		*rest = start + length;
		return 1;
	}
	close = strchr(open + 1, *open);
	if (!close)
		return error_set(-EINVAL,
				 "the quote in %.80s is not closed. Close it on this line.", start);
	*rest = close + 1 + strspn(close + 1, SYNTAX_BLANKS);
	if (**rest && !strchr(separators, **rest))
		return error_set(-EINVAL,
				 "there is text after the closing quote in %.80s. Put the "
				 "whole entry in quotes, and commas between entries.",
				 start);
	entry->quoted = true;
	entry->enclosed = open == start;
	entry->text = arena_printf(arena, "%.*s%.*s", (int)(open - start), start,
				   (int)(close - open - 1), open + 1);
	return 1;
}
