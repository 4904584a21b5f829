#include "secrets/entries.h"

#include <ctype.h>
#include <strings.h>

#include "base/error.h"
#include "base/text.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.@"

int
entries_check_name(const char *name)
{
	size_t length = strspn(name, NAME_CHARACTERS);

	if (length == 0 || length > SECRET_NAME_MAX || name[length])
		return error_set(-EINVAL,
				 "a secret's name is one word of at most %d ASCII letters, digits "
				 "and _ - . @, as in the policy's [secret NAME].",
				 SECRET_NAME_MAX);
	return 0;
}

static bool
has_control(const unsigned char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] < ' ' || text[i] == 0x7f ||
		    (i > 0 && text[i - 1] == 0xc2 && text[i] < 0xa0))
			return true;
	return false;
}

/* What comes along, unseen, when a key is copied from a web page or a chat. */
static bool
has_invisible(const char *text, size_t length)
{
	static const char *const invisible[] = { "\u00a0", "\u00ad", "\u200b", "\u200e",
						 "\u200f", "\u202f", "\u2060", "\ufeff" };

	FOR_EACH(character, invisible)
		if (memmem(text, length, *character, strlen(*character)))
			return true;
	return false;
}

static int
check_value(const char *value, size_t length)
{
	if (length == 0)
		return error_set(-EINVAL, "the value is empty. Give the key itself.");
	if (length > SECRET_VALUE_MAX)
		return error_set(-EINVAL, "the value is longer than %d bytes. Give only the key.",
				 SECRET_VALUE_MAX);
	if (has_control((const unsigned char *)value, length))
		return error_set(-EINVAL,
				 "the value holds a line break or another control "
				 "character, which no header can carry. Give only the key.");
	if (!text_is_utf8(value, length))
		return error_set(-EINVAL, "the value is not UTF-8. Convert it.");
	if (has_invisible(value, length))
		return error_set(-EINVAL, "the value holds a no-break space or an invisible "
					  "character. Copy it again as plain text.");
	/* An origin would trim them, and then echo something that is not quite the value. */
	if (value[0] == ' ' || value[length - 1] == ' ')
		return error_set(-EINVAL, "the value starts or ends with a space. Remove it.");
	if (length < SECRET_VALUE_MIN)
		return error_set(-EINVAL,
				 "the value is shorter than %d bytes, too short to tell from other "
				 "text in a reply. Store only keys.",
				 SECRET_VALUE_MIN);
	return 0;
}

const char *
entries_value(const char *name)
{
	return name + strlen(name) + 1;
}

static size_t
entry_size(const char *name)
{
	return strlen(name) + strlen(entries_value(name)) + 2;
}

const char *
entries_next(const struct buffer *entries, const char *name)
{
	const char *next = name ? name + entry_size(name) : buffer_bytes(entries);

	return next < buffer_bytes(entries) + buffer_length(entries) ? next : NULL;
}

bool
entries_are_valid(const struct buffer *entries)
{
	const char *end = buffer_bytes(entries) + buffer_length(entries);

	for (const char *name = NULL; (name = entries_next(entries, name));) {
		const char *value = entries_value(name);

		if (value >= end || value + strlen(value) >= end || entries_check_name(name) < 0 ||
		    check_value(value, strlen(value)) < 0)
			return false;
	}
	return true;
}

const char *
entries_find(const struct buffer *entries, const char *name)
{
	for (const char *entry = NULL; (entry = entries_next(entries, entry));)
		if (strcasecmp(entry, name) == 0)
			return entries_value(entry);
	return NULL;
}

bool
entries_remove(struct buffer *entries, const char *name)
{
	struct buffer kept = { .limit = entries->limit };

	if (!entries_find(entries, name))
		return false;
	for (const char *entry = NULL; (entry = entries_next(entries, entry));)
		if (strcasecmp(entry, name) != 0)
			buffer_add(&kept, entry, entry_size(entry));
	buffer_free(entries);
	*entries = kept;
	return true;
}

int
entries_set(struct buffer *entries, const char *name, const char *value, size_t length)
{
	size_t count = 0;

	TRY(entries_check_name(name));
	TRY(check_value(value, length));
	entries_remove(entries, name);
	for (const char *entry = NULL; (entry = entries_next(entries, entry));)
		count++;
	if (count >= ENTRIES_COUNT_MAX || strlen(name) + length + 2 > buffer_room(entries))
		return error_set(-EMSGSIZE,
				 "a vault holds at most %d secrets and 1 MiB. Remove some.",
				 ENTRIES_COUNT_MAX);
	for (; *name; name++)
		buffer_add(entries, &(char){ (char)tolower(*name) }, 1);
	return buffer_printf(entries, "%c%.*s%c", '\0', (int)length, value, '\0');
}
