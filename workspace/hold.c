#include "workspace/hold.h"

#include <strings.h>

#include "base/error.h"
#include "base/path.h"
#include "workspace/git_settings.h"
#include "workspace/pattern.h"

#define LINKS_MAX 1000

static bool
is_settings(const struct file_state *file)
{
	return file->role == ROLE_SETTINGS || file->role == ROLE_OUTWARD_SETTINGS;
}

static bool
may_run(const struct file_state *file)
{
	return file && (file->role == ROLE_HELD || is_settings(file));
}

/* Another sandbox's check may have removed an untrusted file, and the command made it anew. */
static bool
is_as_it_was(const struct file_state *before, const struct file_state *after)
{
	return file_alike(before, after) && before->role == after->role &&
	       (!(before->flags & FILE_UNTRUSTED) || before->stamp == after->stamp);
}

static bool
can_go_back(const struct file_state *file)
{
	return file && !file_is_unsaved(file) && !(file->flags & FILE_UNTRUSTED);
}

/*
 * What takes the place of a file that may run. A file that has only now become one, because of a
 * change around it, has no harmless past to go back to.
 */
static struct file_state *
find_harmless(const struct change *change)
{
	struct file_state *before = change->before;

	if (file_is_directory(before))
		return before;
	if (!can_go_back(before) || before->role == ROLE_NONE)
		return NULL;
	return before->role == change->after->role || !file_same_bytes(before, change->after)
		       ? before
		       : NULL;
}

/* NULL unless it is text of a size that git's settings have. */
static const char *
read_settings(const struct pack *pack, struct arena *arena, const struct file_state *file)
{
	char *text;

	if (!S_ISREG(file->mode) || file_is_unsaved(file) || file->size > GIT_CONFIG_BYTES_MAX ||
	    pack_read(pack, file_extent(file), arena, &text) < 0 || strlen(text) != file->size)
		return NULL;
	return text;
}

static struct file_state *
store_settings(struct pack *pack, struct arena *arena, const struct file_state *like,
	       const struct buffer *text)
{
	struct file_state *file = file_copy(arena, like);
	uint64_t offset = pack->end;

	if (pack_add(pack, buffer_bytes(text), buffer_length(text)) < 0 || pack_flush(pack) < 0) {
		pack_truncate(pack, offset);
		return NULL;
	}
	file->size = buffer_length(text);
	file->content = file->size ? offset : CONTENT_EMPTY;
	file->flags &= FILE_SKIPPED;
	return file;
}

static struct file_state *
settle_settings(struct pack *pack, struct arena *arena, const struct change *change)
{
	AUTO_BUFFER struct buffer mixed = { .limit = GIT_CONFIG_BYTES_MAX };
	AUTO_ARENA struct arena texts = { 0 };
	const struct file_state *before = change->before;
	const struct git_version new = { read_settings(pack, &texts, change->after),
					 change->after->role == ROLE_OUTWARD_SETTINGS };
	struct git_version old = { "", false };
	struct file_state *harmless = find_harmless(change), *made;
	enum git_verdict verdict;

	if (!new.text)
		return harmless;
	if (may_run(before) && can_go_back(before))
		old = (struct git_version){ read_settings(pack, &texts, before) ?: "",
					    new.is_outward &&
						    before->role == ROLE_OUTWARD_SETTINGS };
	verdict = git_settings_judge(old, new, &mixed);
	if (verdict == GIT_KEEP_NEW)
		return change->after;
	made = verdict == GIT_KEEP_MIXED ? store_settings(pack, arena, change->after, &mixed)
					 : NULL;
	return made ? made : harmless;
}

/* What may stay at the change's path, in a directory that stays. */
static struct file_state *
settle(struct pack *pack, struct arena *arena, const struct change *change)
{
	struct file_state *before = change->before, *after = change->after;

	if (!after)
		return may_run(before) && can_go_back(before) ? before : NULL;
	if (!may_run(after) || (file_is_directory(before) && file_is_directory(after)) ||
	    is_as_it_was(before, after))
		return after;
	return is_settings(after) ? settle_settings(pack, arena, change) : find_harmless(change);
}

void
hold_split(struct pack *pack, struct arena *arena, struct changes *found, struct changes *held)
{
	uint32_t deepest = 0; /* that an entry can be, and be in a directory that stays */

	FOR_EACH_IN(change, *found) {
		struct file_state *now = change->after;

		if (change->depth > deepest) {
			change->after = NULL;
		} else {
			change->after = settle(pack, arena, change);
			deepest = change->depth + file_is_directory(change->after);
		}
		changes_add(held,
			    (struct change){ change->name, change->after, now, change->depth, 0 });
	}
	changes_prune(held, change_is_real);
}

/* A `.git` that is a symlink leads to a git directory, which has its own rules. */
int
hold_find_links(const struct pack *pack, struct arena *arena, const char *workdir,
		const struct rules *rules, const struct changes *index, struct strings *links)
{
	AUTO_ARENA struct arena scratch = { 0 };
	AUTO_CHANGE_PATH struct change_path walk = { 0 };
	struct patterns hold = patterns_compile(&scratch, &rules->hold, PATTERN_ANY_CASE);

	FOR_EACH_IN(entry, *index) {
		const char *path = change_path(&walk, entry), *target;
		char *text;

		if (!S_ISLNK(entry->after->mode) || entry->after->role != ROLE_HELD ||
		    file_is_unsaved(entry->after) || strcasecmp(entry->name, ".git") == 0 ||
		    pack_read(pack, file_extent(entry->after), &scratch, &text) < 0)
			continue;
		target = path_normalize(&scratch, arena_printf(&scratch, "%s/%s/..", workdir, path),
					text);
		if (!path_is_within(target, workdir) || same(target, workdir))
			continue;
		target += strlen(workdir) + 1;
		text = pattern_for_path(arena, target);
		if (patterns_match_path(&hold, target, true) || strings_contain(links, text))
			continue;
		if (links->count == LINKS_MAX)
			return error_set(
				-E2BIG,
				"more than %d of the files that `hold` names are symlinks to "
				"other files, such as %s. Narrow its patterns.",
				LINKS_MAX, path);
		*ARENA_APPEND(arena, *links) = text;
	}
	return 0;
}
