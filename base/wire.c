#include "base/wire.h"

#include <errno.h>

#include "base/text.h"

#define LONGEST_LIST (1U << 18)

static void
fail(struct wire *wire)
{
	wire->status = wire->arena ? -EBADMSG : -EMSGSIZE;
}

void
wire_bytes(struct wire *wire, void *bytes, size_t length)
{
	if (wire->status < 0)
		return;
	if ((wire->arena ? buffer_take(wire->buffer, bytes, length)
			 : buffer_add(wire->buffer, bytes, length)) < 0)
		fail(wire);
}

void
wire_int(struct wire *wire, int *value)
{
	wire_bytes(wire, value, sizeof(*value));
}

void
wire_u64(struct wire *wire, uint64_t *value)
{
	wire_bytes(wire, value, sizeof(*value));
}

void
wire_u32(struct wire *wire, uint32_t *value, uint32_t largest)
{
	uint32_t carried = wire->arena ? 0 : *value;

	wire_bytes(wire, &carried, sizeof(carried));
	if (carried > largest)
		fail(wire);
	if (wire->arena)
		*value = wire->status < 0 ? 0 : carried;
}

void
wire_bool(struct wire *wire, bool *value)
{
	uint32_t number = wire->arena ? 0 : *value;

	wire_u32(wire, &number, 1);
	if (wire->arena)
		*value = number;
}

void
wire_text(struct wire *wire, const char **text)
{
	size_t length = strlen(wire->arena ? buffer_bytes(wire->buffer) : *text);
	char *copy;

	if (!wire->arena) {
		wire_bytes(wire, (void *)*text, length + 1);
		return;
	}
	*text = "";
	if (wire->status < 0)
		return;
	copy = arena_alloc(wire->arena, length + 1);
	wire_bytes(wire, copy, length + 1);
	*text = copy;
}

void
wire_optional_text(struct wire *wire, const char **text)
{
	bool present = *text != NULL;

	wire_bool(wire, &present);
	if (present)
		wire_text(wire, text);
}

void
wire_text_in_place(struct wire *wire, char *text, size_t size)
{
	const char *carried = text;

	wire_text(wire, &carried);
	if (wire->arena)
		text_copy(text, size, carried);
}

void
wire_data(struct wire *wire, struct wire_data *data)
{
	uint32_t length = (uint32_t)MIN(data->length, UINT32_MAX);

	wire_u32(wire, &length,
		 wire->arena ? MIN(buffer_length(wire->buffer), UINT32_MAX) : UINT32_MAX - 1);
	if (wire->arena)
		*data = (struct wire_data){ arena_alloc(wire->arena, length + 1), length };
	if (length > 0)
		wire_bytes(wire, (char *)data->bytes, length);
}

void *
wire_list(struct wire *wire, void *items, size_t *count, size_t size)
{
	uint32_t carried = (uint32_t)MIN(*count, UINT32_MAX);

	/* Every element takes a byte at least, so a short message cannot ask for much memory. */
	wire_u32(wire, &carried,
		 wire->arena ? MIN(buffer_length(wire->buffer), LONGEST_LIST) : LONGEST_LIST);
	if (!wire->arena)
		return items;
	items = NULL;
	for (*count = 0; *count < carried; ++*count)
		items = arena_grow(wire->arena, items, *count, size);
	return items;
}

void
wire_strings(struct wire *wire, struct strings *list)
{
	WIRE_LIST(wire, *list);
	FOR_EACH_IN(item, *list)
		wire_text(wire, (const char **)item);
}

int
wire_finish(const struct wire *wire)
{
	return wire->status == 0 && wire->arena && buffer_length(wire->buffer) ? -EBADMSG
									       : wire->status;
}
