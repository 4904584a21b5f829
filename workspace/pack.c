#include "workspace/pack.h"

#include <assert.h>
#include <limits.h>

#include "base/error.h"
#include "base/fd.h"

#define PENDING_MAX (256 << 10)
#define CHUNK (64 << 10)

/* It is followed by the states that it has, and by its name, padded with NULs. */
struct stored_change {
	uint32_t depth;
	uint16_t name_size;
	uint8_t has_before, has_after;
};

static_assert(sizeof(struct stored_change) == 8 && sizeof(struct file_state) == 56,
	      "these are the store's format");

int
pack_open(struct pack *pack, int directory, const char *name, uint64_t end)
{
	struct stat status;

	*pack = (struct pack){ fd_open(directory, name, O_RDWR | O_CREAT, 0600, 0), .end = end };
	TRY(pack->fd);
	if (fstat(pack->fd, &status) < 0)
		return -errno;
	if ((uint64_t)status.st_size < end && end > PACK_START)
		return -EBADMSG;
	return (uint64_t)status.st_size > end ? pack_truncate(pack, end) : 0;
}

void
pack_close(struct pack *pack)
{
	fd_close(&pack->fd);
	free(TAKE(pack->pending));
}

int
pack_flush(struct pack *pack)
{
	if (pack->pending_size == 0)
		return 0;
	if (lseek(pack->fd, (off_t)(pack->end - pack->pending_size), SEEK_SET) < 0)
		return -errno;
	TRY(fd_write_all(pack->fd, pack->pending, pack->pending_size));
	pack->pending_size = 0;
	return 0;
}

/* Returns how many bytes there is room for at the end of `pending`. */
static int
make_room(struct pack *pack)
{
	if (!pack->pending)
		pack->pending = must(malloc(PENDING_MAX));
	if (pack->pending_size == PENDING_MAX)
		TRY(pack_flush(pack));
	return (int)(PENDING_MAX - pack->pending_size);
}

int
pack_add(struct pack *pack, const void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		int room = make_room(pack);

		TRY(room);
		part = MIN(size - done, (size_t)room);
		memcpy(pack->pending + pack->pending_size, (const char *)bytes + done, part);
		pack->pending_size += part;
		pack->end += part;
	}
	return 0;
}

int
pack_add_file(struct pack *pack, int fd, uint64_t *size)
{
	uint64_t done = 0;
	ssize_t got = 1;

	while (done < *size && got > 0) {
		int room = make_room(pack);

		TRY(room);
		got = read(fd, pack->pending + pack->pending_size,
			   MIN(*size - done, (uint64_t)room));
		if (got < 0)
			return 1;
		pack->pending_size += got;
		pack->end += got;
		done += got;
	}
	*size = done;
	return 0;
}

int
pack_add_changes(struct pack *pack, const struct changes *list, struct extent *extent)
{
	static const char padding[sizeof(uint64_t)];
	uint64_t start = pack->end;

	FOR_EACH_IN(change, *list) {
		size_t length = strlen(change->name);
		const struct stored_change stored = { change->depth,
						      roundup(length + 1, sizeof(padding)),
						      change->before != NULL,
						      change->after != NULL };

		TRY(pack_add(pack, &stored, sizeof(stored)));
		TRY(pack_add(pack, change->before, stored.has_before * sizeof(*change->before)));
		TRY(pack_add(pack, change->after, stored.has_after * sizeof(*change->after)));
		TRY(pack_add(pack, change->name, length));
		TRY(pack_add(pack, padding, stored.name_size - length));
	}
	*extent = (struct extent){ start, pack->end - start };
	return pack_flush(pack);
}

int
pack_truncate(struct pack *pack, uint64_t end)
{
	pack->pending_size = 0;
	pack->end = end;
	return ftruncate(pack->fd, (off_t)end) < 0 ? -errno : 0;
}

int
pack_punch(struct pack *pack, struct extent extent)
{
	return fallocate(pack->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent.offset,
			 (off_t)extent.size) < 0
		       ? -errno
		       : 0;
}

static int
read_exactly(int fd, char *bytes, uint64_t size, uint64_t offset)
{
	for (ssize_t got; size > 0; bytes += got, size -= got, offset += got) {
		got = pread(fd, bytes, size, (off_t)offset);
		if (got <= 0)
			return got < 0 ? -errno : -EBADMSG;
	}
	return 0;
}

int
pack_read(const struct pack *pack, struct extent extent, struct arena *arena, char **bytes)
{
	if (extent.size > pack->end)
		return -EBADMSG;
	*bytes = arena_alloc(arena, extent.size + 1);
	return read_exactly(pack->fd, *bytes, extent.size, extent.offset);
}

/* Even a damaged store must not lead out of the work directory. */
static bool
may_follow(const struct changes *list, const struct change *change)
{
	const char *name = change->name;

	if (list->count == 0)
		return change->depth == 0 && !*name;
	return change->depth > 0 && change->depth <= list->items[list->count - 1].depth + 1 &&
	       *name && !strchr(name, '/') && !same(name, ".") && !same(name, "..");
}

/* Names and states are used where they lie. */
int
pack_read_changes(const struct pack *pack, struct extent extent, struct arena *arena,
		  struct changes *list)
{
	char *at, *end;

	TRY(pack_read(pack, extent, arena, &at));
	changes_free(list);
	for (end = at + extent.size; (size_t)(end - at) >= sizeof(struct stored_change);) {
		const struct stored_change *stored = (const struct stored_change *)at;
		struct file_state *states = (struct file_state *)(stored + 1);
		size_t count = (size_t)stored->has_before + stored->has_after;
		size_t size = sizeof(*stored) + count * sizeof(*states) + stored->name_size;
		struct change change;

		if (size > (size_t)(end - at) || stored->name_size == 0 ||
		    size % sizeof(uint64_t) != 0 || at[size - 1] != '\0')
			return -EBADMSG;
		change = (struct change){ (const char *)(states + count),
					  stored->has_before ? states : NULL,
					  stored->has_after ? states + count - 1 : NULL,
					  stored->depth, 0 };
		if (!may_follow(list, &change))
			return -EBADMSG;
		changes_add(list, change);
		at += size;
	}
	return at == end ? 0 : -EBADMSG;
}

int
pack_copy_to(const struct pack *pack, struct extent extent, int fd)
{
	static char chunk[CHUNK];

	for (uint64_t done = 0, part; done < extent.size; done += part) {
		part = MIN(extent.size - done, sizeof(chunk));
		TRY(read_exactly(pack->fd, chunk, part, extent.offset + done));
		TRY(fd_write_all(fd, chunk, part));
	}
	return 0;
}

bool
pack_matches_file(const struct pack *pack, struct extent extent, int fd)
{
	static char ours[CHUNK], theirs[CHUNK];

	for (uint64_t done = 0, part; done < extent.size; done += part) {
		part = MIN(extent.size - done, sizeof(ours));
		if (read_exactly(pack->fd, ours, part, extent.offset + done) < 0 ||
		    read_exactly(fd, theirs, part, done) < 0 || memcmp(ours, theirs, part) != 0)
			return false;
	}
	return true;
}
