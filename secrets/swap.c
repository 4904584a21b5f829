#include "secrets/swap.h"

#include <limits.h>
#include <strings.h>

#include "base/arena.h"
#include "base/error.h"
#include "secrets/encoding.h"

/*
 * The filter knows each run of GRAM bytes within the first WINDOW bytes of each spelling. A run
 * that it does not know rules out STRIDE starting points at once.
 */
#define GRAM sizeof(uint32_t)
#define WINDOW 8
#define STRIDE (WINDOW - GRAM + 1)
#define FILTER_BITS 14

#define CLUE 3 /* see first_unfinished() */

struct spelling {
	char *value;
	const char *placeholder;
	size_t value_length, placeholder_length;
};

struct swap_state {
	struct arena arena;
	struct {
		const struct secret **items;
		size_t count;
	} secrets;
	struct {
		struct spelling *items;
		size_t count;
	} spellings;
	size_t longest;
	struct buffer held;
	uint8_t filter[(1U << FILTER_BITS) / CHAR_BIT];
};

static uint32_t
hash_gram(const char *bytes)
{
	uint32_t gram;

	memcpy(&gram, bytes, GRAM);
	return (uint32_t)(gram * UINT64_C(2654435761)) >> (32 - FILTER_BITS);
}

static bool
filter_knows(const struct swap_state *state, const char *bytes)
{
	uint32_t hash = hash_gram(bytes);

	return state->filter[hash / CHAR_BIT] >> hash % CHAR_BIT & 1;
}

static void
filter_learn(struct swap_state *state, const struct spelling *spelling)
{
	if (spelling->value_length < WINDOW) {
		memset(state->filter, UINT8_MAX, sizeof(state->filter));
		return;
	}
	for (size_t i = 0; i < STRIDE; i++) {
		uint32_t hash = hash_gram(spelling->value + i);

		state->filter[hash / CHAR_BIT] |= 1U << hash % CHAR_BIT;
	}
}

static void
add_spelling(struct swap_state *state, const char *value, const char *placeholder)
{
	struct spelling *added;

	if (!*value)
		return;
	FOR_EACH_IN(known, state->spellings)
		if (same(known->value, value))
			return;
	added = ARENA_APPEND(&state->arena, state->spellings);
	*added = (struct spelling){
		.value = arena_copy(&state->arena, value),
		.placeholder = arena_copy(&state->arena, placeholder),
		.value_length = strlen(value),
		.placeholder_length = strlen(placeholder),
	};
	state->longest = MAX(state->longest, added->value_length);
	filter_learn(state, added);
}

void
swap_add(struct swap *swap, const struct secret *secret)
{
	if (!swap->state) {
		swap->state = must(calloc(1, sizeof(*swap->state)));
		swap->state->held.limit = ENCODING_MAX;
	}
	*ARENA_APPEND(&swap->state->arena, swap->state->secrets) = secret;
	for (size_t number = 0;; number++) {
		AUTO_BUFFER struct buffer value = { .limit = ENCODING_MAX };
		AUTO_BUFFER struct buffer placeholder = { .limit = ENCODING_MAX };

		if (!encoding_spell(number, secret->value, &value))
			return;
		encoding_spell(number, secret->placeholder, &placeholder);
		add_spelling(swap->state, buffer_bytes(&value), buffer_bytes(&placeholder));
	}
}

void
swap_free(struct swap *swap)
{
	AUTO_FREE struct swap_state *state = TAKE(swap->state);

	if (!state)
		return;
	FOR_EACH_IN(spelling, state->spellings)
		explicit_bzero(spelling->value, spelling->value_length);
	buffer_free(&state->held);
	arena_free(&state->arena);
	explicit_bzero(state, sizeof(*state));
}

/* Returns the length of the scheme and its spaces, or 0 if these are not Basic credentials. */
static size_t
decode_basic(const char *value, struct buffer *credentials)
{
	size_t length = strlen("Basic ");

	if (strncasecmp(value, "Basic ", length) != 0)
		return 0;
	length += strspn(value + length, " ");
	return encoding_from_base64(value + length, credentials) < 0 ? 0 : length;
}

bool
secret_goes_in(const struct secret *secret, const char *header)
{
	FOR_EACH_IN(each, secret->headers)
		if (strcasecmp(*each, header) == 0)
			return true;
	return false;
}

bool
swap_mentions(const struct secret *secret, const char *value)
{
	AUTO_BUFFER struct buffer credentials = { .limit = ENCODING_MAX };

	return strstr(value, secret->placeholder) ||
	       (decode_basic(value, &credentials) &&
		memmem(buffer_bytes(&credentials), buffer_length(&credentials), secret->placeholder,
		       strlen(secret->placeholder)));
}

/* The secret of this header with the longest placeholder that `text` starts with, or NULL. */
static const struct secret *
placeholder_at(const struct swap_state *state, const char *header, const char *text)
{
	const struct secret *found = NULL;
	size_t longest = 0;

	FOR_EACH_IN(secret, state->secrets)
		if (starts_with(text, (*secret)->placeholder) &&
		    strlen((*secret)->placeholder) > longest && secret_goes_in(*secret, header)) {
			found = *secret;
			longest = strlen(found->placeholder);
		}
	return found;
}

/* Returns how many it replaced. A NUL follows `text`, which may hold others. */
static int
replace_placeholders(const struct swap_state *state, const char *header, const char *text,
		     size_t length, struct buffer *out)
{
	int count = 0;

	for (size_t at = 0; at < length;) {
		const struct secret *secret = placeholder_at(state, header, text + at);

		if (secret) {
			TRY(buffer_add(out, secret->value, strlen(secret->value)));
			at += strlen(secret->placeholder);
			count++;
		} else {
			TRY(buffer_add(out, text + at++, 1));
		}
	}
	return count;
}

int
swap_substitute(struct swap *swap, const char *name, const char *value, struct buffer *out)
{
	AUTO_BUFFER struct buffer credentials = { .limit = ENCODING_MAX };
	AUTO_BUFFER struct buffer replaced = { .limit = buffer_room(out) };
	size_t scheme;
	int count;

	if (!swap->state)
		return buffer_add(out, value, strlen(value));
	scheme = decode_basic(value, &credentials);
	count = replace_placeholders(swap->state, name, buffer_bytes(&credentials),
				     buffer_length(&credentials), &replaced);
	TRY(count);
	if (count > 0) {
		TRY(buffer_add(out, value, scheme));
		return encoding_to_base64(&replaced, out);
	}
	TRY(replace_placeholders(swap->state, name, value, strlen(value), out));
	return 0;
}

/* The longest spelling that `text` starts with, or NULL. */
static const struct spelling *
spelling_at(const struct swap_state *state, const char *text, size_t length)
{
	const struct spelling *found = NULL;

	FOR_EACH_IN(spelling, state->spellings)
		if (spelling->value[0] == text[0] && spelling->value_length <= length &&
		    (!found || spelling->value_length > found->value_length) &&
		    memcmp(spelling->value, text, spelling->value_length) == 0)
			found = spelling;
	return found;
}

/*
 * The first place, from `from` on, where a spelling may begin that runs past the end of `text`.
 * The client sees what is held back. If that depended on the whole value, it could have the
 * origin echo guesses and learn the value a byte at a time; so only the first CLUE bytes count.
 */
static size_t
first_unfinished(const struct swap_state *state, const char *text, size_t from, size_t length)
{
	size_t at = length;
	bool spaces = false;

	FOR_EACH_IN(secret, state->secrets)
		spaces |= strchr((*secret)->value, ' ') != NULL;
	while (at > from && length - at < state->longest && (uint8_t)text[at - 1] >= ' ' + !spaces)
		at--;
	for (; at < length; at++)
		FOR_EACH_IN(spelling, state->spellings)
			if (spelling->value_length > length - at &&
			    memcmp(spelling->value, text + at, MIN(CLUE, length - at)) == 0)
				return at;
	return length;
}

/* Returns how much of `text` it has dealt with. */
static ssize_t
scrub(const struct swap_state *state, const char *text, size_t length, bool last,
      struct buffer *out)
{
	size_t at = 0, copied = 0, end = last ? length : first_unfinished(state, text, 0, length);

	while (at < end) {
		const struct spelling *spelling;

		while (length - at >= WINDOW && !filter_knows(state, text + at + STRIDE - 1))
			at += STRIDE;
		spelling = at < end ? spelling_at(state, text + at, length - at) : NULL;
		if (!spelling) {
			at++;
			continue;
		}
		TRY(buffer_add(out, text + copied, at - copied));
		TRY(buffer_add(out, spelling->placeholder, spelling->placeholder_length));
		at += spelling->value_length;
		copied = at;
		if (at > end)
			end = first_unfinished(state, text, at, length);
	}
	TRY(buffer_add(out, text + copied, end - copied));
	return (ssize_t)end;
}

int
swap_scrub(struct swap *swap, const void *bytes, size_t length, bool last, struct buffer *out)
{
	struct swap_state *state = swap->state;
	AUTO_BUFFER struct buffer joined = { 0 };
	const char *text = length > 0 ? bytes : "";
	ssize_t done;

	if (!state)
		return buffer_add(out, text, length);
	if (buffer_length(&state->held) > 0) {
		joined = state->held;
		state->held = (struct buffer){ .limit = joined.limit };
		TRY(buffer_add(&joined, text, length));
		text = buffer_bytes(&joined);
		length = buffer_length(&joined);
	}
	done = scrub(state, text, length, last, out);
	return done < 0 ? (int)done : buffer_add(&state->held, text + done, length - done);
}

int
swap_scrub_aside(const struct swap *swap, const void *bytes, size_t length, struct buffer *out)
{
	if (!swap->state)
		return buffer_add(out, bytes, length);
	TRY(scrub(swap->state, bytes, length, true, out));
	return 0;
}

size_t
swap_room(const struct swap *swap, size_t length)
{
	size_t room;

	if (!swap->state)
		return length;
	room = length += swap->state->longest;
	FOR_EACH_IN(spelling, swap->state->spellings)
		room = MAX(room,
			   howmany(length * spelling->placeholder_length, spelling->value_length));
	return room;
}
