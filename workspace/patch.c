#include "workspace/patch.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "workspace/patch_binary.h"

#define TEXT_MAX (16 << 20) /* a larger file is treated as binary */
#define CONTEXT_LINES 3

/* Past either bound, all between the common start and end of two files is shown as replaced. */
#define EDITS_MAX 2000
#define STEPS_PER_BYTE 64

struct patch {
	FILE *out;
	unsigned flags;
	bool left_out;
};

/* One version of a text file. */
struct side {
	const char *bytes;
	int count;        /* of lines */
	uint32_t *starts; /* of each line, and then the file's size */
	bool *changed;    /* whether the other version lacks the line; false past the last */
};

/* The lines from `old` and from `new` on, in the two versions. */
struct position {
	int old, new;
};

static struct side
split_lines(struct arena *arena, const struct history_version *version)
{
	struct side side = { .bytes = version->bytes };

	for (size_t i = 0; i < version->size; i++)
		side.count += side.bytes[i] == '\n' || i + 1 == version->size;
	side.starts = arena_alloc(arena, (side.count + 1) * sizeof(*side.starts));
	side.changed = arena_alloc(arena, (side.count + 1) * sizeof(*side.changed));
	for (size_t i = 0, line = 1; i < version->size; i++)
		if (side.bytes[i] == '\n' || i + 1 == version->size)
			side.starts[line++] = i + 1;
	return side;
}

static size_t
line_length(const struct side *side, int line)
{
	return side->starts[line + 1] - side->starts[line];
}

static bool
lines_match(const struct side *old, const struct side *new, struct position at)
{
	size_t length = line_length(old, at.old);

	return length == line_length(new, at.new) &&
	       memcmp(old->bytes + old->starts[at.old], new->bytes + new->starts[at.new], length) ==
		       0;
}

/*
 * Myers' search for the fewest edits. A path with `edits` edits, of which `removed` remove a line
 * and the others add one, gets as far as line reach[edits][removed] of the old version.
 */
struct search {
	struct side *old, *new;
	struct position first, end;
	int *reach[EDITS_MAX + 1];
};

static struct position
reached(const struct search *search, int edits, int removed)
{
	int old = search->reach[edits][removed];

	return (struct position){ old, old + edits - 2 * removed };
}

static bool
last_edit_removes(const struct search *search, int edits, int removed)
{
	const int *earlier = search->reach[edits - 1];

	return removed == edits || (removed > 0 && earlier[removed - 1] >= earlier[removed]);
}

static void
mark_path(const struct search *search, int edits, int removed)
{
	for (; edits > 0; edits--) {
		if (last_edit_removes(search, edits, removed))
			search->old->changed[reached(search, edits - 1, --removed).old] = true;
		else
			search->new->changed[reached(search, edits - 1, removed).new] = true;
	}
}

static bool
mark_fewest(struct arena *arena, struct search *search)
{
	const struct side *old = search->old, *new = search->new;
	int64_t steps =
		STEPS_PER_BYTE * (int64_t)(old->starts[old->count] + new->starts[new->count]);

	for (int edits = 0; edits <= EDITS_MAX; edits++) {
		int *reach = search->reach[edits] = arena_alloc(arena, (edits + 1) * sizeof(int));

		for (int removed = 0; removed <= edits; removed++) {
			struct position at;

			if (edits == 0)
				reach[removed] = search->first.old;
			else if (last_edit_removes(search, edits, removed))
				reach[removed] = search->reach[edits - 1][removed - 1] + 1;
			else
				reach[removed] = search->reach[edits - 1][removed];
			for (at = reached(search, edits, removed);
			     at.old < search->end.old && at.new < search->end.new;
			     at.old++, at.new ++) {
				steps -= 1 + (int64_t)line_length(old, at.old) / 16;
				if (!lines_match(old, new, at))
					break;
			}
			reach[removed] = at.old;
			if (at.old == search->end.old && at.new == search->end.new) {
				mark_path(search, edits, removed);
				return true;
			}
			if (--steps < 0)
				return false;
		}
	}
	return false;
}

static void
mark_changes(struct arena *arena, struct side *old, struct side *new)
{
	struct search search = { old, new, .end = { old->count, new->count } };
	struct position *first = &search.first, *end = &search.end;

	while (first->old < MIN(end->old, end->new) && lines_match(old, new, *first))
		first->new = ++first->old;
	while (first->old < MIN(end->old, end->new) &&
	       lines_match(old, new, (struct position){ end->old - 1, end->new - 1 }))
		*end = (struct position){ end->old - 1, end->new - 1 };
	if (first->old < MIN(end->old, end->new) && mark_fewest(arena, &search))
		return;
	memset(old->changed + first->old, true, end->old - first->old);
	memset(new->changed + first->new, true, end->new - first->new);
}

/* Tabs are kept. A text file holds no NUL. */
static void
write_escaped(FILE *out, const char *bytes, size_t length)
{
	AUTO_FREE char *copy = must(strndup(bytes, length));

	for (char *rest = copy; rest;) {
		AUTO_FREE char *safe = text_escape(strsep(&rest, "\t"));

		(void)fprintf(out, "%s%s", safe, rest ? "\t" : "");
	}
}

static void
write_line(const struct patch *patch, char sign, const struct side *side, int line)
{
	const char *bytes = side->bytes + side->starts[line];
	size_t length = line_length(side, line);
	bool ended = bytes[length - 1] == '\n';

	(void)fputc(sign, patch->out);
	if (patch->flags & PATCH_FOR_TERMINAL)
		write_escaped(patch->out, bytes, length - ended);
	else
		(void)fwrite(bytes, 1, length - ended, patch->out);
	(void)fputs(ended ? "\n" : "\n\\ No newline at end of file\n", patch->out);
}

/* An empty range bears the number of the line before it. */
static void
write_hunk(const struct patch *patch, const struct side *old, const struct side *new,
	   struct position at, struct position end)
{
	(void)fprintf(patch->out, "@@ -%d,%d +%d,%d @@\n", at.old + (end.old > at.old),
		      end.old - at.old, at.new + (end.new > at.new), end.new - at.new);
	while (at.old < end.old || at.new < end.new) {
		if (old->changed[at.old]) {
			write_line(patch, '-', old, at.old++);
		} else if (new->changed[at.new]) {
			write_line(patch, '+', new, at.new ++);
		} else {
			write_line(patch, ' ', old, at.old++);
			at.new ++;
		}
	}
}

/* Returns how many lines it has passed. */
static int
pass_common(const struct side *old, const struct side *new, struct position *at)
{
	int first = at->old;

	while (at->old < old->count && !old->changed[at->old] && !new->changed[at->new])
		*at = (struct position){ at->old + 1, at->new + 1 };
	return at->old - first;
}

static void
write_hunks(const struct patch *patch, const struct side *old, const struct side *new)
{
	struct position at = { 0 };
	int common = pass_common(old, new, &at);

	while (at.old < old->count || at.new < new->count) {
		int lead = MIN(common, CONTEXT_LINES), beyond;
		struct position first = { at.old - lead, at.new - lead };

		do {
			while (old->changed[at.old])
				at.old++;
			while (new->changed[at.new])
				at.new ++;
			common = pass_common(old, new, &at);
		} while (common <= 2 * CONTEXT_LINES &&
			 (at.old < old->count || at.new < new->count));
		beyond = MAX(common - CONTEXT_LINES, 0);
		write_hunk(patch, old, new, first,
			   (struct position){ at.old - beyond, at.new - beyond });
	}
}

static bool
needs_escape(unsigned char byte)
{
	return byte < ' ' || byte > '~' || byte == '"' || byte == '\\';
}

/* In printable ASCII, with git's quotes if need be. */
static const char *
quote_name(struct arena *arena, char side, const char *path)
{
	char *name = arena_alloc(arena, strlen("\\000") * strlen(path) + 1), *end = name;
	const char *quote;

	for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++)
		end += sprintf(end, needs_escape(*byte) ? "\\%03o" : "%c", *byte);
	quote = strpbrk(name, "\\ ") ? "\"" : "";
	return arena_printf(arena, "%s%c/%s%s", quote, side, name, quote);
}

static unsigned
git_mode(uint32_t mode)
{
	if (!S_ISREG(mode))
		return mode & S_IFMT;
	return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static bool
is_binary(const struct history_version *version)
{
	return version->size > TEXT_MAX ||
	       (version->size > 0 && memchr(version->bytes, '\0', version->size));
}

static void
write_content(const struct patch *patch, const char *old_name, const char *new_name,
	      const struct history_version *before, const struct history_version *after)
{
	AUTO_ARENA struct arena arena = { 0 };

	if (!is_binary(before) && !is_binary(after)) {
		struct side old = split_lines(&arena, before), new = split_lines(&arena, after);

		(void)fprintf(patch->out, "--- %s\n+++ %s\n", old_name, new_name);
		mark_changes(&arena, &old, &new);
		write_hunks(patch, &old, &new);
	} else if (patch->flags & PATCH_FOR_TERMINAL) {
		(void)fprintf(patch->out, "Binary files %s and %s differ\n", old_name, new_name);
	} else {
		patch_write_binary(patch->out, before, after);
	}
}

static void
write_file(const struct patch *patch, const char *path, const struct history_version *before,
	   const struct history_version *after)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *old_name = quote_name(&arena, 'a', path);
	const char *new_name = quote_name(&arena, 'b', path);
	unsigned old_mode = git_mode(before->mode), new_mode = git_mode(after->mode);
	bool differs = before->size != after->size ||
		       (before->size > 0 && memcmp(before->bytes, after->bytes, before->size) != 0);

	if (!differs && old_mode == new_mode)
		return;
	(void)fprintf(patch->out, "diff --git %s %s\n", old_name, new_name);
	if (!old_mode)
		(void)fprintf(patch->out, "new file mode %o\n", new_mode);
	else if (!new_mode)
		(void)fprintf(patch->out, "deleted file mode %o\n", old_mode);
	else if (old_mode != new_mode)
		(void)fprintf(patch->out, "old mode %o\nnew mode %o\n", old_mode, new_mode);
	if (differs)
		write_content(patch, old_mode ? old_name : "/dev/null",
			      new_mode ? new_name : "/dev/null", before, after);
}

static bool
is_in_git_directory(const char *path)
{
	AUTO_ARENA struct arena arena = { 0 };

	return strcasestr(arena_printf(&arena, "/%s/", path), "/.git/") != NULL;
}

static int
visit(void *context, const char *path, const struct history_version *before,
      const struct history_version *after)
{
	static const struct history_version none = { 0 };
	struct patch *patch = context;

	if (!(patch->flags & PATCH_HELD) && is_in_git_directory(path)) {
		patch->left_out = true;
	} else if (S_ISLNK(before->mode) != S_ISLNK(after->mode)) {
		write_file(patch, path, before, &none);
		write_file(patch, path, &none, after);
	} else {
		write_file(patch, path, before, after);
	}
	return ferror(patch->out) ? error_set(-errno, "cannot write the patch: %m.") : 0;
}

int
patch_write(FILE *out, const struct history_query *query, unsigned flags)
{
	struct patch patch = { out, flags, false };

	TRY(history_visit(query, flags & PATCH_HELD, (struct history_visitor){ visit, &patch }));
	if (fflush(out) != 0)
		return error_set(-errno, "cannot write the patch: %m.");
	return patch.left_out;
}

int
patch_add_to_reply(json_t *reply, const struct history_query *query, unsigned flags)
{
	AUTO_FREE char *bytes = must(malloc(PATCH_IN_JSON_MAX + 1));
	FILE *out = must(fmemopen(bytes, PATCH_IN_JSON_MAX + 1, "w"));
	int status = patch_write(out, query, flags);

	if (ferror(out) || ftell(out) > PATCH_IN_JSON_MAX)
		status =
			error_set(-EFBIG,
				  "the patch is longer than the %d MiB that JSON may hold. Ask for "
				  "fewer paths, or use `osabox changes --diff` without --json.",
				  PATCH_IN_JSON_MAX >> 20);
	else if (status >= 0)
		json_put_bytes(reply, "diff", bytes, ftell(out));
	(void)fclose(out);
	return status;
}
