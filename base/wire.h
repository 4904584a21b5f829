/*
 * Plain data between two of our own processes on one host. The same calls write a value and read
 * it back, so a message is described once. After a fault the rest do nothing: check `status` last.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

struct wire {
	struct buffer *buffer;
	struct arena *arena; /* for what is read; NULL when writing */
	int status;          /* -EMSGSIZE when writing, -EBADMSG when reading */
};

void wire_bytes(struct wire *wire, void *bytes, size_t length);
void wire_bool(struct wire *wire, bool *value);
void wire_int(struct wire *wire, int *value);
void wire_u64(struct wire *wire, uint64_t *value);
void wire_u32(struct wire *wire, uint32_t *value, uint32_t largest);
#define WIRE_ENUM(wire, field, count) wire_u32(wire, (uint32_t *)(field), (count)-1)

/* After a fault, text reads as "". Only the second takes or gives NULL. */
void wire_text(struct wire *wire, const char **text);
void wire_optional_text(struct wire *wire, const char **text);
void wire_text_in_place(struct wire *wire, char *text, size_t size); /* cut to fit */
void wire_strings(struct wire *wire, struct strings *list);

/* Any bytes. */
struct wire_data {
	const char *bytes;
	size_t length;
};

void wire_data(struct wire *wire, struct wire_data *data);

/* Carries the length of a list (see base/arena.h). Carry each of its elements next. */
#define WIRE_LIST(wire, list)                                                                      \
	((list).items = wire_list(wire, (list).items, &(list).count, sizeof(*(list).items)))
void *wire_list(struct wire *wire, void *items, size_t *count, size_t size);

/* `status`, or -EBADMSG if something is left unread. */
int wire_finish(const struct wire *wire);
