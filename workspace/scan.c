#include "workspace/scan.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/places.h"
#include "base/units.h"
#include "workspace/role.h"

#define COARSE_SECONDS 2 /* a file system with no nanoseconds may round its times by that much */
#define PROGRESS_MS 1000

struct level {
	struct verdict verdict;
	struct file_state *state;
	size_t found_at;
};

struct walk {
	const struct scan *scan;
	const struct changes *index;
	size_t next; /* in the index */
	struct changes *found;
	struct tree tree;
	struct roles roles;
	struct {
		struct level *items; /* by depth */
		size_t count;
	} levels;
	struct timespec began;
	struct stat own[PLACE_COUNT]; /* Osabox's directories, which may lie in the tree */
};

static struct timespec
file_system_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now;
}

/* The kernel's clock for files moves in ticks, and a second write in one tick leaves no trace. */
static bool
is_racy(struct timespec changed, struct timespec looked)
{
	if (changed.tv_nsec == 0)
		changed.tv_sec += COARSE_SECONDS;
	return changed.tv_sec != looked.tv_sec ? changed.tv_sec > looked.tv_sec
					       : changed.tv_nsec >= looked.tv_nsec;
}

static uint64_t
stamp_of(const struct stat *status)
{
	uint64_t hash = hash_bytes(HASH_START, &status->st_ino, sizeof(status->st_ino));

	return hash_bytes(hash, &status->st_ctim, sizeof(status->st_ctim));
}

/* Keeps the role, and FILE_SKIPPED. */
static void
describe(struct file_state *file, const struct stat *status, struct timespec looked)
{
	*file = (struct file_state){ .mode = status->st_mode,
				     .uid = status->st_uid,
				     .gid = status->st_gid,
				     .role = file->role,
				     .flags = file->flags & FILE_SKIPPED };
	if (!file_is_directory(file) || !file_is_skipped(file)) {
		file->mtime = status->st_mtim.tv_sec;
		file->mtime_ns = status->st_mtim.tv_nsec;
	}
	if (!file_has_bytes(file))
		return;
	file->size = status->st_size;
	file->content = file->size == 0 ? CONTENT_EMPTY : CONTENT_NONE;
	file->stamp = stamp_of(status);
	file->flags |= is_racy(status->st_ctim, looked) ? FILE_RACY : 0;
}

static struct file_state
state_for(const struct walk *walk, const struct verdict *verdict, const struct stat *status)
{
	struct file_state file = { .role = verdict->role,
				   .flags = verdict->skipped ? FILE_SKIPPED : 0 };

	describe(&file, status, walk->began);
	return file;
}

static bool
is_to_be_saved(const struct file_state *file)
{
	return file_is_unsaved(file) && (file->role != ROLE_NONE || !file_is_skipped(file));
}

static bool
is_identical(const struct file_state *a, const struct file_state *b)
{
	return a && b && memcmp(a, b, sizeof(*a)) == 0;
}

/* Notes as deleted what the index has below `depth`, and at it before `name`, or all if NULL. */
static void
pass_deleted(struct walk *walk, uint32_t depth, const char *name)
{
	for (; walk->next < walk->index->count; walk->next++) {
		const struct change *entry = &walk->index->items[walk->next];

		if (entry->depth < depth ||
		    (entry->depth == depth && name && strcmp(entry->name, name) >= 0))
			return;
		changes_add(walk->found,
			    (struct change){ entry->name, entry->after, NULL, entry->depth, 0 });
	}
}

/* What the index has for a name in the current directory. */
static struct file_state *
look_up(struct walk *walk, const char *name)
{
	uint32_t depth = walk->tree.depth + 1;
	const struct change *entry;

	pass_deleted(walk, depth, name);
	if (walk->next == walk->index->count)
		return NULL;
	entry = &walk->index->items[walk->next];
	return entry->depth == depth && same(entry->name, name) ? entry->after : NULL;
}

static struct file_state *
note(struct walk *walk, uint32_t depth, const char *name, struct file_state *before,
     const struct file_state *now)
{
	struct arena *arena = walk->scan->arena;
	struct change change = { before ? walk->index->items[walk->next++].name
					: arena_copy(arena, name),
				 before, file_copy(arena, now), depth, 0 };

	changes_add(walk->found, change);
	return change.after;
}

static bool
has_stored_bytes(const struct walk *walk, const char *name, const struct file_state *before)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int fd = -1;
	char target[PATH_MAX], *stored;
	struct stat status;

	if (S_ISLNK(before->mode))
		return readlinkat(tree_fd(&walk->tree), name, target, sizeof(target)) ==
			       (ssize_t)before->size &&
		       pack_read(walk->scan->pack, file_extent(before), &arena, &stored) == 0 &&
		       memcmp(target, stored, before->size) == 0;
	fd = tree_open_file(&walk->tree, name, &status);
	return fd >= 0 && (uint64_t)status.st_size == before->size &&
	       pack_matches_file(walk->scan->pack, file_extent(before), fd);
}

/* A write through a mapping may change no time, so a file with a role is always read. */
static bool
is_unchanged(const struct walk *walk, const char *name, const struct file_state *before,
	     const struct file_state *now)
{
	if (!file_has_bytes(before) || file_is_unsaved(before) || before->size != now->size ||
	    (before->mode & S_IFMT) != (now->mode & S_IFMT))
		return false;
	if (before->stamp == now->stamp && !(before->flags & FILE_RACY) && now->role == ROLE_NONE)
		return true;
	return has_stored_bytes(walk, name, before);
}

/* A skipped directory keeps no list of its files: one hash shows that some have changed. */
static int
visit_file(struct walk *walk, const char *name, const struct verdict *verdict)
{
	struct file_state *directory = walk->levels.items[walk->tree.depth].state;
	struct file_state *before = look_up(walk, name), now;
	bool is_listed = verdict->role != ROLE_NONE || !file_is_skipped(directory) ||
			 (before && before->role != ROLE_NONE);
	struct stat status;

	if (!is_listed && !walk->scan->rules->snapshot)
		return 0;
	if (fstatat(tree_fd(&walk->tree), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT || errno == EACCES ? 0 : -errno;
	if (S_ISDIR(status.st_mode))
		return 0;
	now = state_for(walk, verdict, &status);
	if (!is_listed) {
		directory->size += hash_text(now.stamp + now.size, name);
		return 0;
	}
	if (is_to_be_saved(&now) && is_unchanged(walk, name, before, &now))
		now.content = before->content;
	if (is_identical(before, &now) && !is_to_be_saved(&now))
		walk->next++;
	else
		note(walk, walk->tree.depth + 1, name, before, &now);
	return 0;
}

static void
begin_level(struct walk *walk, const char *name, struct file_state *before, struct verdict verdict)
{
	struct file_state now = state_for(walk, &verdict, tree_status(&walk->tree));
	size_t depth = walk->tree.depth;

	if (depth == walk->levels.count)
		(void)ARENA_APPEND(&walk->roles.arena, walk->levels);
	roles_enter(&walk->roles, &walk->tree, depth ? name : basename(walk->scan->workdir),
		    &verdict);
	walk->levels.items[depth].found_at = walk->found->count;
	walk->levels.items[depth].verdict = verdict;
	walk->levels.items[depth].state = note(walk, depth, name, before, &now);
}

static void
end_level(struct walk *walk)
{
	const struct level *level = &walk->levels.items[walk->tree.depth];

	pass_deleted(walk, walk->tree.depth + 1, NULL);
	if (walk->found->count == level->found_at + 1 &&
	    is_identical(walk->found->items[level->found_at].before, level->state))
		walk->found->count--;
}

static bool
is_our_own(const struct walk *walk)
{
	const struct stat *status = tree_status(&walk->tree);

	FOR_EACH(own, walk->own)
		if (own->st_ino == status->st_ino && own->st_dev == status->st_dev)
			return true;
	return false;
}

/* Another user's directory that we cannot read is one that no command of ours can. */
static int
visit_directory(struct walk *walk, const char *name, const struct verdict *verdict)
{
	struct file_state *before = look_up(walk, name);
	int status = tree_enter(&walk->tree, name);

	if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP || status == -EACCES)
		return 0;
	TRY(status);
	if (is_our_own(walk))
		return tree_leave(&walk->tree);
	begin_level(walk, name, before, *verdict);
	return 0;
}

static int
visit(struct walk *walk, const struct dirent64 *entry)
{
	const char *name = entry->d_name;
	struct verdict verdict;

	if (entry->d_type != DT_DIR && starts_with(name, PARTIAL_PREFIX) &&
	    unlinkat(tree_fd(&walk->tree), name, 0) == 0)
		return 0;
	verdict = roles_judge(&walk->roles, &walk->tree,
			      &walk->levels.items[walk->tree.depth].verdict, name,
			      DTTOIF(entry->d_type));
	return entry->d_type == DT_DIR ? visit_directory(walk, name, &verdict)
				       : visit_file(walk, name, &verdict);
}

static int
walk_tree(struct walk *walk)
{
	const struct scan *scan = walk->scan;
	const struct dirent64 *entry;

	for (enum place place = 0; place < PLACE_COUNT; place++)
		stat(place_path(&walk->roles.arena, place) ?: "", &walk->own[place]);
	TRY(tree_open_with_notes(&walk->tree, scan->top, S_IRUSR | S_IXUSR, scan->notes));
	begin_level(walk, "", walk->index->count ? walk->index->items[0].after : NULL,
		    roles_begin(&walk->roles, scan->rules, scan->workdir, &scan->links));
	for (;;) {
		TRY(tree_next(&walk->tree, &entry));
		if (entry) {
			TRY(visit(walk, entry));
			continue;
		}
		end_level(walk);
		if (walk->tree.depth == 0)
			return 0;
		TRY(tree_leave(&walk->tree));
	}
}

int
scan_compare(const struct scan *scan, const struct changes *index, struct changes *found)
{
	struct walk walk = { scan, index, .found = found, .began = file_system_time() };
	int status = walk_tree(&walk);

	tree_close(&walk.tree);
	if (status == 0 && lseek(scan->notes, 0, SEEK_END) > 0)
		(void)!ftruncate(scan->notes, 0);
	arena_free(&walk.roles.arena);
	if (status < 0)
		return error_set(status, "cannot look through the work directory %s: %m.",
				 scan->workdir);
	return 0;
}

uint64_t
scan_unsaved_bytes(const struct changes *found)
{
	uint64_t bytes = 0;

	FOR_EACH_IN(change, *found)
		if (is_to_be_saved(change->after) &&
		    __builtin_add_overflow(bytes, change->after->size, &bytes))
			return UINT64_MAX / 2;
	return MIN(bytes, UINT64_MAX / 2);
}

static int
save_symlink(struct pack *pack, const struct tree *tree, const char *name, struct file_state *file)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(tree_fd(tree), name, target, sizeof(target));

	if (length <= 0)
		return 0;
	file->content = pack->end;
	file->size = length;
	return pack_add(pack, target, length);
}

/* The status is taken again, before the bytes, so that a later write shows in the stamp. */
static int
save_file(struct pack *pack, const struct tree *tree, const char *name, struct file_state *file,
	  struct saving *saving)
{
	struct timespec looked = file_system_time();
	uint64_t offset = pack->end;
	struct stat status;
	AUTO_CLOSE int fd = tree_open_file(tree, name, &status);
	int unread;

	if (fd < 0)
		return 0;
	describe(file, &status, looked);
	if (file->size > saving->room) {
		saving->is_short = true;
		return 0;
	}
	TRY(unread = pack_add_file(pack, fd, &file->size));
	if (!unread)
		file->content = file->size ? offset : CONTENT_EMPTY;
	saving->room -= file->size;
	saving->done += file->size;
	return 0;
}

static int
tell_progress(struct saving *saving)
{
	char text[128];

	if (!saving->progress.tell || (saving->tell_at && clock_now_ms() < saving->tell_at))
		return 0;
	snprintf(text, sizeof(text), "making a snapshot of the work directory: %d%% of %s MiB",
		 (int)(100.0 * (double)saving->done / (double)MAX(saving->total, saving->done + 1)),
		 units_count(saving->total >> 20).text);
	if (saving->tell_at && !saving->progress.tell(saving->progress.context, text))
		return -EINTR;
	saving->tell_at = clock_deadline(PROGRESS_MS);
	return 0;
}

/* Returns whether the entry is in the tree's current directory. */
static bool
go_to(struct tree *tree, const struct change *change)
{
	while (tree->depth >= change->depth)
		if (tree_leave(tree) < 0)
			return false;
	return tree->depth + 1 == change->depth;
}

int
scan_save(const struct scan *scan, struct changes *found, struct saving *saving)
{
	AUTO_TREE struct tree tree = { 0 };
	size_t end = 0;

	for (size_t i = 0; i < found->count; i++)
		if (is_to_be_saved(found->items[i].after) &&
		    (found->items[i].after->role != ROLE_NONE || !saving->only_roles))
			end = i + 1;
	if (end == 0 || tree_open_with_notes(&tree, scan->top, S_IRUSR | S_IXUSR, scan->notes) < 0)
		return 0;
	for (struct change *change = found->items + 1; change < found->items + end; change++) {
		struct file_state *file = change->after;

		if (!go_to(&tree, change))
			continue;
		if (file_is_directory(file))
			tree_enter(&tree, change->name);
		if (!is_to_be_saved(file) || (saving->only_roles && file->role == ROLE_NONE))
			continue;
		TRY(S_ISLNK(file->mode) ? save_symlink(scan->pack, &tree, change->name, file)
					: save_file(scan->pack, &tree, change->name, file, saving));
		TRY(tell_progress(saving));
	}
	return pack_flush(scan->pack);
}
