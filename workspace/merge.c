#include "workspace/merge.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/path.h"

#define NO_DEPTH UINT32_MAX
#define COMPARED_BYTES (64 << 10)
#define GIT_OBJECTS "?(*/).git/?(modules/*/)?(lfs/)objects/*"

enum {
	IF_NEEDED = CHANGE_PRIVATE,    /* the directory is to be there only if something is in it */
	FOREIGN = CHANGE_PRIVATE << 1, /* the changes do not know it */
	REMAINING = CHANGE_PRIVATE << 2,
};

bool
merge_selects(const struct strings *paths, const char *path)
{
	FOR_EACH_IN(chosen, *paths)
		if (!**chosen || path_is_within(path, *chosen))
			return true;
	return paths->count == 0;
}

static bool
have_equal_bytes(const struct pack *pack, const struct file_state *a, const struct file_state *b)
{
	for (uint64_t at = 0; at < a->size; at += COMPARED_BYTES) {
		AUTO_ARENA struct arena arena = { 0 };
		uint64_t size = MIN(a->size - at, COMPARED_BYTES);
		char *left, *right;

		if (pack_read(pack, (struct extent){ a->content + at, size }, &arena, &left) < 0 ||
		    pack_read(pack, (struct extent){ b->content + at, size }, &arena, &right) < 0 ||
		    memcmp(left, right, size) != 0)
			return false;
	}
	return true;
}

/* A file that was changed and changed back is stored twice. */
static bool
is_equal(const struct merge *merge, const struct file_state *a, const struct file_state *b)
{
	return file_alike(a, b) ||
	       (file_has_bytes(a) && b && a->mode == b->mode && a->size == b->size &&
		!file_is_unsaved(a) && !file_is_unsaved(b) && have_equal_bytes(merge->pack, a, b));
}

static bool
is_skipped(const struct merge *merge, const struct change *wanted, const struct file_state *now)
{
	return (wanted->flags & CHANGE_SKIPPED) || file_is_unsaved(wanted->after) ||
	       (!merge->is_held && (file_is_skipped(wanted->before) ||
				    file_is_skipped(wanted->after) || file_is_skipped(now)));
}

/* An interrupted restore may have left a path empty, or a directory without its mode. */
static bool
has_changed_since(const struct merge *merge, const struct change *wanted,
		  const struct file_state *now)
{
	if (merge->force || is_equal(merge, now, wanted->after) ||
	    (merge->resumes &&
	     (!now || (file_is_directory(now) && file_is_directory(wanted->after)))))
		return false;
	return (wanted->flags & CHANGE_EDITED) || !is_equal(merge, now, wanted->before);
}

/* A command in another sandbox may have planted it. */
static bool
is_suspect(const struct merge *merge, const struct file_state *file)
{
	return file_has_bytes(file) && (file->flags & FILE_UNTRUSTED) && !merge->is_held &&
	       !merge->force;
}

/* A directory's time goes back too, unless something else has changed it since. */
static void
merge_directory(const struct merge *merge, const struct change *wanted, struct change *result)
{
	struct file_state *now = result->before, *blend = file_copy(merge->arena, now);

	if (!file_alike(wanted->before, wanted->after)) {
		if (has_changed_since(merge, wanted, now)) {
			result->flags |= CHANGE_CONFLICT;
			return;
		}
		blend->mode = wanted->after->mode;
		blend->uid = wanted->after->uid;
		blend->gid = wanted->after->gid;
	}
	if (merge->force || merge->resumes ||
	    (now->mtime == wanted->before->mtime && now->mtime_ns == wanted->before->mtime_ns)) {
		blend->mtime = wanted->after->mtime;
		blend->mtime_ns = wanted->after->mtime_ns;
	}
	result->after = blend;
}

static void
merge_path(const struct merge *merge, const struct change *wanted, struct change *result)
{
	struct file_state *now = result->before;
	bool stays_directory =
		file_is_directory(wanted->before) && file_is_directory(wanted->after);

	if (stays_directory && (!now || (!file_is_directory(now) && !merge->force)))
		return;
	if (!stays_directory && file_same(now, wanted->after))
		return;
	if (is_skipped(merge, wanted, now))
		result->flags |= CHANGE_SKIPPED;
	else if (stays_directory && file_is_directory(now))
		merge_directory(merge, wanted, result);
	else if (has_changed_since(merge, wanted, now) || is_suspect(merge, wanted->after))
		result->flags |= CHANGE_CONFLICT;
	else
		result->after = wanted->after;
}

/* Where there is to be nothing, a directory may still be needed for what is below it. */
static void
offer_directory(const struct change *wanted, struct change *result)
{
	struct file_state *const candidates[] = { result->before, wanted->after, wanted->before };

	FOR_EACH(candidate, candidates) {
		if (!result->after && file_is_directory(*candidate)) {
			result->after = *candidate;
			result->flags |= IF_NEEDED;
		}
	}
}

/* From the bottom up: a directory cannot go while something remains in it. */
static void
settle_directories(const struct merge *merge, struct changes *list)
{
	AUTO_FREE uint32_t *inside = must(calloc(list->count + 1, sizeof(*inside))); /* by depth */

	for (size_t i = list->count; i-- > 0;) {
		struct change *change = &list->items[i];
		uint32_t found = inside[change->depth + 1];

		inside[change->depth + 1] = 0;
		if ((change->flags & IF_NEEDED) && !found)
			change->after = NULL;
		if ((change->flags & IF_NEEDED) && (found & FOREIGN) && !merge->force)
			change->flags |= CHANGE_CONFLICT;
		if (found && !file_is_directory(change->after)) {
			change->after = change->before;
			change->flags |= CHANGE_CONFLICT;
		}
		if (change->after)
			inside[change->depth] |= REMAINING | (change->flags & FOREIGN);
		change->flags &= CHANGE_PRIVATE - 1;
	}
}

/* The path of the .git directory that `path` is in, with its slash; or NULL. */
static const char *
repository_of(const struct merge *merge, const char *path)
{
	const char *git = starts_with(path, ".git/") ? path : strstr(path, "/.git/");

	return git ? arena_copy_bytes(merge->arena, path, strchr(git + 1, '/') + 1 - path) : NULL;
}

static bool
is_object(const char *path)
{
	return strstr(path, "objects/") && fnmatch(GIT_OBJECTS, path, FNM_EXTMATCH) == 0 &&
	       !strstr(path, "objects/info/");
}

/*
 * The repositories in which a file is to stay that was written after the changes began. A branch, a
 * tag or git's index could there refer to an object that they added. An unused one does no harm.
 */
static struct strings
find_used_repositories(const struct merge *merge, const struct changes *wanted,
		       const struct changes *index)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };
	struct change_pairs pairs = { .lists = { wanted, index } };
	struct strings used = { 0 };

	for (struct change *change, *entry, *either;
	     (either = changes_next_pair(&pairs, &change, &entry));) {
		const char *path = change_path(&walk, either), *repository;
		const struct file_state *now = entry ? entry->after : NULL;

		if (!file_has_bytes(now) || !strstr(path, ".git/") || is_object(path) ||
		    strcmp(clock_text_of((struct timespec){ now->mtime, now->mtime_ns }).text,
			   merge->began) <= 0 ||
		    (change && merge_selects(&merge->paths, path) &&
		     !has_changed_since(merge, change, now)))
			continue;
		repository = repository_of(merge, path);
		if (repository && !strings_contain(&used, repository))
			strings_add(merge->arena, &used, repository);
	}
	return used;
}

static bool
may_be_needed(const struct merge *merge, const struct strings *used, const char *path)
{
	return used->count > 0 && is_object(path) &&
	       strings_contain(used, repository_of(merge, path));
}

struct changes
merge_changes(const struct merge *merge, const struct changes *wanted, const struct changes *index)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };
	struct change_pairs pairs = { .lists = { wanted, index } };
	uint32_t file_at = NO_DEPTH; /* the depth of a path above that is to be no directory */
	bool clears = false;         /* and is one now, which is emptied by force */
	const struct strings used = find_used_repositories(merge, wanted, index);
	struct changes list = { 0 };

	for (struct change *change, *entry, *either;
	     (either = changes_next_pair(&pairs, &change, &entry));) {
		const char *path = change ? change_path(&walk, change) : NULL;
		struct file_state *now = entry ? entry->after : NULL;
		struct change result = { either->name, now, now, either->depth, 0 };

		if (change && merge_selects(&merge->paths, path) &&
		    (change->after || !may_be_needed(merge, &used, path)))
			merge_path(merge, change, &result);
		if (!change && !file_is_skipped(now))
			result.flags |= FOREIGN;
		if (result.depth <= file_at)
			file_at = NO_DEPTH;
		if (file_at == NO_DEPTH && change)
			offer_directory(change, &result);
		if (file_at == NO_DEPTH && !file_is_directory(result.after)) {
			file_at = result.depth;
			clears = merge->force;
		} else if (file_at != NO_DEPTH && !now && result.after) {
			result.after = NULL;
			result.flags |= CHANGE_CONFLICT;
		} else if (file_at != NO_DEPTH && clears && !file_is_skipped(now) &&
			   !(entry && (entry->flags & CHANGE_SKIPPED))) {
			result.after = NULL;
		}
		changes_add(&list, result);
	}
	settle_directories(merge, &list);
	changes_prune(&list, change_is_real);
	return list;
}
