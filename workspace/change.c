#include "workspace/change.h"

#define FIRST_ROOM 64

/* The scan gives unchanged bytes the offset that they had, so offsets can stand for bytes. */
bool
file_same_bytes(const struct file_state *a, const struct file_state *b)
{
	if (!a || !b)
		return a == b;
	if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
		return false;
	if (!file_has_bytes(a))
		return true;
	if (a->size != b->size)
		return false;
	return file_is_unsaved(a) || file_is_unsaved(b) ? a->stamp == b->stamp
							: a->content == b->content;
}

bool
file_alike(const struct file_state *a, const struct file_state *b)
{
	return file_same_bytes(a, b) &&
	       (!a || (a->mode == b->mode && a->uid == b->uid && a->gid == b->gid));
}

bool
file_same(const struct file_state *a, const struct file_state *b)
{
	return file_alike(a, b) &&
	       (!a || (a->size == b->size && a->mtime == b->mtime && a->mtime_ns == b->mtime_ns));
}

struct file_state *
file_copy(struct arena *arena, const struct file_state *file)
{
	return memcpy(arena_alloc(arena, sizeof(*file)), file, sizeof(*file));
}

void
changes_add(struct changes *list, struct change change)
{
	if (list->count == list->room) {
		list->room = MAX(2 * list->room, FIRST_ROOM);
		list->items = must(reallocarray(list->items, list->room, sizeof(change)));
	}
	list->items[list->count++] = change;
}

void
changes_replace(struct changes *list, struct changes other)
{
	free(list->items);
	*list = other;
}

void
changes_free(struct changes *list)
{
	changes_replace(list, (struct changes){ 0 });
}

size_t
changes_past(const struct changes *list, size_t at)
{
	size_t past = at + 1;

	while (past < list->count && list->items[past].depth > list->items[at].depth)
		past++;
	return past;
}

/* An entry that is still the last one kept when the walk leaves it has nothing kept below it. */
void
changes_prune(struct changes *list, bool (*is_wanted)(const struct change *change))
{
	size_t kept = 0;

	for (size_t i = 0; i <= list->count; i++) {
		uint32_t depth = i < list->count ? list->items[i].depth : 0;

		while (kept > 0 && list->items[kept - 1].depth >= depth &&
		       !is_wanted(&list->items[kept - 1]))
			kept--;
		if (i < list->count)
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
}

bool
change_is_real(const struct change *change)
{
	return !file_same(change->before, change->after) ||
	       (change->flags & (CHANGE_SKIPPED | CHANGE_CONFLICT));
}

void
changes_invert(struct changes *list)
{
	FOR_EACH_IN(change, *list) {
		struct file_state *before = change->before;

		change->before = change->after;
		change->after = before;
	}
}

static struct change *
peek(const struct change_pairs *pairs, int side)
{
	const struct changes *list = pairs->lists[side];

	return pairs->next[side] < list->count ? &list->items[pairs->next[side]] : NULL;
}

/*
 * The parent of either list's next entry is on the way to the last pair. So the deeper of the two
 * comes first, and two of the same depth are in the same directory.
 */
struct change *
changes_next_pair(struct change_pairs *pairs, struct change **a, struct change **b)
{
	struct change *left = peek(pairs, 0), *right = peek(pairs, 1);
	int order;

	if (!left || !right)
		order = left ? -1 : 1;
	else if (left->depth != right->depth)
		order = left->depth > right->depth ? -1 : 1;
	else
		order = strcmp(left->name, right->name);
	*a = order <= 0 ? left : NULL;
	*b = order >= 0 ? right : NULL;
	pairs->next[0] += *a != NULL;
	pairs->next[1] += *b != NULL;
	return *b ? *b : *a;
}

void
changes_compose(struct changes *list, const struct changes *later)
{
	struct change_pairs pairs = { .lists = { list, later } };
	struct changes net = { 0 };

	for (struct change *a, *b; changes_next_pair(&pairs, &a, &b);) {
		struct change change = a ? *a : *b;

		if (a && b) {
			change.after = b->after;
			change.flags |=
				b->flags | (file_alike(a->after, b->before) ? 0 : CHANGE_EDITED);
		}
		changes_add(&net, change);
	}
	changes_replace(list, net);
}

void
changes_overlay(struct changes *list, const struct changes *later)
{
	struct change_pairs pairs = { .lists = { list, later } };
	struct changes both = { 0 };

	for (struct change *a, *b; changes_next_pair(&pairs, &a, &b);)
		changes_add(&both, b ? *b : *a);
	changes_replace(list, both);
}

struct changes
changes_apply(const struct changes *index, const struct changes *changes)
{
	struct change_pairs pairs = { .lists = { index, changes } };
	struct changes now = { 0 };
	uint32_t deepest = 0; /* that the next entry can be, and still be in a directory */

	for (struct change *a, *b, *last; (last = changes_next_pair(&pairs, &a, &b));) {
		if (last->depth > deepest)
			continue;
		deepest = last->depth + file_is_directory(last->after);
		if (last->after)
			changes_add(&now, (struct change){ last->name, NULL, last->after,
							   last->depth, 0 });
	}
	return now;
}

/* `text` has a slash in front of each name. */
const char *
change_path(struct change_path *path, const struct change *change)
{
	size_t length = strlen(change->name);

	for (; path->depth > 0 && path->depth >= change->depth; path->depth--)
		path->length = (char *)memrchr(path->text, '/', path->length) - path->text;
	if (change->depth == 0)
		return "";
	if (path->room < path->length + length + 2) {
		path->room = 2 * (path->length + length + 2);
		path->text = must(realloc(path->text, path->room));
	}
	stpcpy(stpcpy(path->text + path->length, "/"), change->name);
	path->length += length + 1;
	path->depth++;
	return path->text + 1;
}

void
change_path_free(struct change_path *path)
{
	free(TAKE(path->text));
}
