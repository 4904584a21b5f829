/*
 * A file that only grows at its end, and in which bytes keep their offset. Room is won back by
 * punching holes. Each function returns a negative errno and records no message.
 */
#pragma once

#include "workspace/change.h"

#define PACK_START 8 /* below it are CONTENT_NONE and CONTENT_EMPTY */

struct extent {
	uint64_t offset, size;
};

static inline struct extent
file_extent(const struct file_state *file)
{
	return (struct extent){ file->content, file->size };
}

struct pack {
	int fd;
	uint64_t end;  /* where the next byte goes */
	char *pending; /* the last bytes before the end, which are not yet written */
	size_t pending_size;
};

#define PACK_NONE ((struct pack){ .fd = -1 })

/* Whatever lies past `end` is left from a crash, and is cut off. */
int pack_open(struct pack *pack, int directory, const char *name, uint64_t end);
void pack_close(struct pack *pack);

#define AUTO_PACK __attribute__((cleanup(pack_close)))

/* After one of these has failed, only pack_truncate() makes the pack usable again. */
int pack_add(struct pack *pack, const void *bytes, size_t size);
int pack_add_changes(struct pack *pack, const struct changes *list, struct extent *extent);
int pack_flush(struct pack *pack);

/* Adds up to *size bytes, and leaves their number there. 1: the file could not be read. */
int pack_add_file(struct pack *pack, int fd, uint64_t *size);

int pack_truncate(struct pack *pack, uint64_t end);
int pack_punch(struct pack *pack, struct extent extent);

/* These read only what has been flushed. The bytes are followed by a NUL. */
int pack_read(const struct pack *pack, struct extent extent, struct arena *arena, char **bytes);
int pack_read_changes(const struct pack *pack, struct extent extent, struct arena *arena,
		      struct changes *list);
int pack_copy_to(const struct pack *pack, struct extent extent, int fd);
bool pack_matches_file(const struct pack *pack, struct extent extent, int fd);
