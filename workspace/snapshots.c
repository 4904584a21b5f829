#include "workspace/snapshots.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/places.h"
#include "workspace/tree.h"

#define STORES "workspaces"
#define HEAD_MAGIC UINT32_C(0x5342534f) /* "OSBS", as a host of the same byte order reads it */
#define BYTES_MAX (64 << 20)            /* of the head, and of a record */
#define INDEX_PREFIX "index-"
#define ABANDONED_SECONDS (7 * 24 * 3600)

static const char *
find_stores(struct arena *arena)
{
	return arena_printf(arena, "%s/" STORES, place_path(arena, PLACE_STATE) ?: "/nonexistent");
}

static const char *
find_store(struct arena *arena, const char *workdir)
{
	return arena_printf(arena, "%s/%016" PRIx64, find_stores(arena),
			    hash_text(HASH_START, workdir));
}

int
snapshots_error(const struct snapshots *store, int code)
{
	if (code == -EBADMSG)
		return error_set(code,
				 "the work directory's snapshots are damaged. Remove %s to begin "
				 "anew: the work directory itself loses nothing by that.",
				 store->path);
	if (code == -EPROTONOSUPPORT)
		return error_set(
			code,
			"the snapshots in %s are in a format that this Osabox does not know. "
			"Use the newer one that wrote them, or remove that directory.",
			store->path);
	return error_set(
		code,
		"cannot keep the work directory's snapshots in %s: %m. Make room there, or "
		"set XDG_STATE_HOME to another directory.",
		store->path);
}

static int
wire_head(struct wire *wire, struct snapshots_head *head)
{
	uint32_t magic = HEAD_MAGIC, version = SNAPSHOTS_VERSION;

	wire_u32(wire, &magic, UINT32_MAX);
	wire_u32(wire, &version, UINT32_MAX);
	if (magic != HEAD_MAGIC || version < 1 || version > SNAPSHOTS_VERSION)
		return magic == HEAD_MAGIC && wire->status == 0 ? -EPROTONOSUPPORT : -EBADMSG;
	wire_text(wire, &head->workdir);
	wire_u64(wire, &head->pack_end);
	wire_extent(wire, &head->last);
	wire_u64(wire, &head->oldest);
	wire_u64(wire, &head->last_index);
	WIRE_LIST(wire, head->indexes);
	FOR_EACH_IN(index, head->indexes) {
		wire_u64(wire, &index->key);
		wire_u64(wire, &index->number);
		wire_u64(wire, &index->size);
		wire_strings(wire, &index->links);
	}
	WIRE_LIST(wire, head->open);
	FOR_EACH_IN(record, head->open) {
		wire_record(wire, record);
		if (version >= 2)
			wire_record_additions(wire, record);
	}
	wire_strings(wire, &head->cut);
	return wire_finish(wire);
}

static int
read_head(struct arena *arena, const char *path, struct snapshots_head *head,
	  struct timespec *changed)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, arena_printf(arena, "%s/head", path), O_RDONLY, 0, 0);
	AUTO_BUFFER struct buffer bytes = { .limit = BYTES_MAX };
	struct stat status;

	TRY(fd);
	if (fstat(fd, &status) < 0)
		return -errno;
	if (changed)
		*changed = status.st_mtim;
	TRY(buffer_read_all(&bytes, fd));
	return wire_head(&(struct wire){ &bytes, arena, 0 }, head);
}

bool
snapshots_is_busy(const char *workdir)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct snapshots_head head = { 0 };

	return read_head(&arena, find_store(&arena, workdir), &head, NULL) == 0 &&
	       head.open.count > 0;
}

struct snapshots_summaries
snapshots_list(struct arena *arena)
{
	const char *stores = find_stores(arena);
	struct snapshots_summaries list = { 0 };
	DIR *directory = opendir(stores);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		struct snapshots_head head = { 0 };
		struct timespec changed;

		if (read_head(arena, arena_printf(arena, "%s/%s", stores, entry->d_name), &head,
			      &changed) == 0)
			*ARENA_APPEND(arena, list) =
				(struct snapshots_summary){ head.workdir, head.open.count > 0,
							    changed };
	}
	if (directory)
		closedir(directory);
	return list;
}

/* Those that have not been used for a week, and whose work directory has gone. */
static void
remove_abandoned(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int stores = fd_open(AT_FDCWD, find_stores(&arena), O_PATH, 0, 0);
	struct snapshots_summaries list = snapshots_list(&arena);

	FOR_EACH_IN(each, list)
		if (each->workdir && each->changed.tv_sec < time(NULL) - ABANDONED_SECONDS &&
		    access(each->workdir, F_OK) < 0 && errno == ENOENT)
			tree_remove(stores, strrchr(find_store(&arena, each->workdir), '/') + 1);
}

static int
open_directory(struct snapshots *store, const char *workdir, bool create)
{
	store->path = find_store(&store->arena, workdir);
	store->directory = fd_open(AT_FDCWD, store->path, O_RDONLY | O_DIRECTORY, 0, 0);
	if (store->directory == -ENOENT && create) {
		remove_abandoned();
		store->directory = path_make_directory(store->path, 0700);
	}
	return MIN(store->directory, 0);
}

static int
open_store(struct snapshots *store, const char *workdir, bool create)
{
	int status;

	TRY(open_directory(store, workdir, create));
	if (TEMP_FAILURE_RETRY(flock(store->directory, LOCK_EX)) < 0)
		return -errno;
	status = read_head(&store->arena, store->path, &store->head, NULL);
	if (status == -ENOENT && create)
		store->head =
			(struct snapshots_head){ .workdir = arena_copy(&store->arena, workdir),
						 .pack_end = PACK_START };
	else
		TRY(status);
	if (!same(store->head.workdir, workdir))
		return -EBADMSG;
	return pack_open(&store->pack, store->directory, "pack", store->head.pack_end);
}

int
snapshots_open(struct snapshots *store, const char *workdir, bool create)
{
	int status = open_store(store, workdir, create);

	return status == 0 || (status == -ENOENT && !create) ? status
							     : snapshots_error(store, status);
}

void
snapshots_close(struct snapshots *store)
{
	pack_close(&store->pack);
	fd_close(&store->directory);
	arena_free(&store->arena);
	*store = SNAPSHOTS_NONE;
}

void
snapshots_release(struct snapshots *store)
{
	flock(store->pack.fd, LOCK_SH);
	fd_close(&store->directory);
}

struct index_name {
	char text[32];
};

static struct index_name
index_name(uint64_t number)
{
	struct index_name name;

	snprintf(name.text, sizeof(name.text), INDEX_PREFIX "%" PRIu64, number);
	return name;
}

static void
remove_old_indexes(const struct snapshots *store)
{
	AUTO_TREE struct tree tree = { 0 };
	const struct dirent64 *entry;

	if (tree_open(&tree, store->directory, 0) < 0)
		return;
	while (tree_next(&tree, &entry) == 0 && entry) {
		bool is_old = starts_with(entry->d_name, INDEX_PREFIX);

		FOR_EACH_IN(index, store->head.indexes)
			is_old &= !same(entry->d_name, index_name(index->number).text);
		if (is_old)
			unlinkat(store->directory, entry->d_name, 0);
	}
}

static int
commit(struct snapshots *store)
{
	AUTO_BUFFER struct buffer bytes = { .limit = BYTES_MAX };
	AUTO_CLOSE int fd = -1;

	TRY(pack_flush(&store->pack));
	if (store->pack.end != store->head.pack_end && fdatasync(store->pack.fd) < 0)
		return -errno;
	store->head.pack_end = store->pack.end;
	TRY(wire_head(&(struct wire){ &bytes, NULL, 0 }, &store->head));
	TRY(fd = fd_open(store->directory, "head.new", O_WRONLY | O_CREAT | O_TRUNC, 0600, 0));
	TRY(fd_write_all(fd, buffer_bytes(&bytes), buffer_length(&bytes)));
	if (fdatasync(fd) < 0 ||
	    renameat(store->directory, "head.new", store->directory, "head") < 0 ||
	    fsync(store->directory) < 0)
		return -errno;
	remove_old_indexes(store);
	return 0;
}

int
snapshots_commit(struct snapshots *store)
{
	int status = commit(store);

	return status < 0 ? snapshots_error(store, status) : 0;
}

static struct flock
lock_for(uint64_t claim, short type)
{
	return (struct flock){ .l_type = type, .l_start = (off_t)claim, .l_len = 1 };
}

int
snapshots_claim(const char *workdir, uint64_t claim)
{
	AUTO_SNAPSHOTS struct snapshots store = SNAPSHOTS_NONE;
	struct flock lock = lock_for(claim, F_RDLCK);
	int status = open_directory(&store, workdir, true);
	AUTO_CLOSE int fd =
		status < 0 ? status
			   : fd_open(store.directory, "claims", O_RDONLY | O_CREAT, 0600, 0);

	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
		return snapshots_error(&store, fd < 0 ? fd : -errno);
	return fd_take(&fd);
}

bool
snapshots_is_claimed(const struct snapshots *store, uint64_t claim)
{
	AUTO_CLOSE int fd = fd_open(store->directory, "claims", O_RDONLY, 0, 0);
	struct flock lock = lock_for(claim, F_WRLCK);

	return fd != -ENOENT && (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK);
}

struct snapshots_index *
snapshots_find_index(const struct snapshots *store, uint64_t key)
{
	FOR_EACH_IN(index, store->head.indexes)
		if (index->key == key)
			return index;
	return NULL;
}

int
snapshots_read_index(const struct snapshots *store, const struct snapshots_index *which,
		     struct arena *arena, struct changes *index)
{
	AUTO_PACK struct pack file = PACK_NONE;
	int status =
		pack_open(&file, store->directory, index_name(which->number).text, which->size);

	if (status == 0)
		status = pack_read_changes(&file, (struct extent){ 0, which->size }, arena, index);
	FOR_EACH_IN(entry, *index)
		if (!entry->after)
			status = -EBADMSG;
	return status < 0 ? snapshots_error(store, status) : 0;
}

int
snapshots_write_index(struct snapshots *store, uint64_t key, const struct changes *index)
{
	struct snapshots_index *which = snapshots_find_index(store, key);
	uint64_t number = ++store->head.last_index;
	AUTO_PACK struct pack file = PACK_NONE;
	struct extent extent = { 0 };
	int status = pack_open(&file, store->directory, index_name(number).text, 0);

	if (status == 0)
		status = pack_add_changes(&file, index, &extent);
	if (status == 0 && fdatasync(file.fd) < 0)
		status = -errno;
	if (status < 0) {
		unlinkat(store->directory, index_name(number).text, 0);
		return snapshots_error(store, status);
	}
	if (!which)
		which = ARENA_APPEND(&store->arena, store->head.indexes);
	*which = (struct snapshots_index){ key, number, extent.size, which->links };
	return 0;
}

int
snapshots_close_record(struct snapshots *store, struct record *record, bool keep)
{
	AUTO_BUFFER struct buffer bytes = { .limit = BYTES_MAX };
	struct wire wire = { &bytes, NULL, 0 };
	struct records *open = &store->head.open;

	if (keep) {
		record->previous = store->head.last;
		wire_record(&wire, record);
		wire_record_additions(&wire, record);
		store->head.last = (struct extent){ store->pack.end, buffer_length(&bytes) };
		if (wire.status == 0)
			wire.status =
				pack_add(&store->pack, buffer_bytes(&bytes), buffer_length(&bytes));
		if (wire.status == 0) /* or pack_truncate() could drop it */
			wire.status = pack_flush(&store->pack);
		if (wire.status < 0)
			return snapshots_error(store, wire.status);
	}
	memmove(record, record + 1, (open->items + --open->count - record) * sizeof(*record));
	return 0;
}

static int
read_record(struct snapshots *store, struct extent extent, struct record *record)
{
	AUTO_BUFFER struct buffer buffer = { .limit = BYTES_MAX };
	AUTO_ARENA struct arena arena = { 0 };
	struct wire wire = { &buffer, &store->arena, 0 };
	char *bytes;

	TRY(pack_read(&store->pack, extent, &arena, &bytes));
	TRY(buffer_add(&buffer, bytes, extent.size));
	wire_record(&wire, record);
	if (buffer_length(&buffer) > 0) /* the pack keeps its records of version 1 as they are */
		wire_record_additions(&wire, record);
	return record->previous.offset < extent.offset ? wire_finish(&wire) : -EBADMSG;
}

int
snapshots_read_records(struct snapshots *store, struct records *records)
{
	struct extent extent = store->head.last;
	int status = pack_flush(&store->pack);

	while (status == 0 && extent.size > 0 && extent.offset >= store->head.oldest) {
		struct record *record = ARENA_APPEND(&store->arena, *records);

		status = read_record(store, extent, record);
		extent = record->previous;
	}
	return status < 0 ? snapshots_error(store, status) : 0;
}

/* A file system that compresses or allocates ahead counts other blocks than we have written. */
uint64_t
snapshots_usage(const struct snapshots *store)
{
	struct stat status = { 0 };
	uint64_t usage;

	fstat(store->pack.fd, &status);
	usage = MIN((uint64_t)status.st_blocks * S_BLKSIZE, store->pack.end);
	FOR_EACH_IN(index, store->head.indexes)
		usage += index->size;
	return usage;
}
