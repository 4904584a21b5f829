/* gitrepository-layout(5) describes the files that are followed here. */
#include "workspace/git.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "workspace/git_config.h"
#include "workspace/git_user.h"

/* Each list is a queue that grows while it is gone through, and holds nothing twice. */
struct search {
	struct arena *arena;
	struct git_places *places;
	struct strings tops;  /* the directories at or above the first one that have a `.git` */
	struct strings trees; /* that may have a `.git` */
	struct strings directories; /* that may be git directories */
	struct strings containers;  /* `modules`, `worktrees` and what lies in them */
	struct strings hook_paths;  /* relative values of core.hooksPath */
	int status;
};

static const char *
join(struct search *search, const char *directory, const char *path)
{
	return git_config_path(search->arena, arena_printf(search->arena, "%s/", directory), path);
}

static const char *
parent(struct search *search, const char *path)
{
	return arena_copy_bytes(search->arena, path, strrchr(path, '/') - path);
}

static void
add(struct search *search, struct strings *list, const char *text)
{
	if (search->status < 0 || strings_contain(list, text))
		return;
	if (list->count < GIT_PLACES_MAX)
		strings_add(search->arena, list, text);
	else
		search->status = error_set(-E2BIG,
					   "cannot protect git's hooks and settings: they are in "
					   "more than %d places, such as %s. Remove what git does "
					   "not need.",
					   GIT_PLACES_MAX, text);
}

/* Call it at once after a look at `path` has failed. */
static void
note_if_closed(struct search *search, const char *path)
{
	if (errno == EACCES)
		add(search, &search->places->closed, path);
}

/* The type of what is there, a symlink not followed; or 0. */
static mode_t
type_of(struct search *search, const char *path)
{
	struct stat status;

	if (lstat(path, &status) == 0)
		return status.st_mode & S_IFMT;
	note_if_closed(search, path);
	return 0;
}

static void
add_if_there(struct search *search, struct strings *list, const char *path)
{
	if (type_of(search, path))
		add(search, list, path);
}

static void
add_named(struct search *search, struct strings *list, const char *path)
{
	add(search, &search->places->named, path);
	add_if_there(search, list, path);
}

static struct strings
list_entries(struct search *search, const char *directory)
{
	DIR *listing = opendir(directory);
	struct strings paths = { 0 };

	if (!listing) {
		note_if_closed(search, directory);
		return paths;
	}
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_type != DT_REG && !same(entry->d_name, ".") &&
		    !same(entry->d_name, ".."))
			add(search, &paths, join(search, directory, entry->d_name));
	closedir(listing);
	return paths;
}

/* By its real name, so that a circle of symlinks or of ".." ends. */
static void
visit(struct search *search, struct strings *queue, const char *path)
{
	char real[PATH_MAX];

	if (type_of(search, path) && realpath(path, real))
		add(search, queue, real);
}

/* "" for what is not a regular file that we can read. */
static char *
read_text(struct search *search, const char *path)
{
	char *text = arena_copy(search->arena, "");
	int status = git_config_read(search->arena, path, &text);

	if (status == -EACCES)
		add(search, &search->places->closed, path);
	if (status == -EMSGSIZE)
		search->status = error_set(-EFBIG,
					   "cannot protect git's hooks and settings: %s has more "
					   "than %d bytes. Shorten it.",
					   path, GIT_CONFIG_BYTES_MAX);
	return text;
}

/* Returns the path that a file of one line holds after `prefix`, or NULL. */
static const char *
follow_pointer(struct search *search, const char *file, const char *prefix)
{
	char *line = read_text(search, file);

	line[strcspn(line, "\r\n")] = '\0';
	if (!*line || !starts_with(line, prefix))
		return NULL;
	add(search, &search->places->pointers, file);
	return join(search, parent(search, file), line + strlen(prefix));
}

/* A file is included whatever its condition says, since a command can change the branch. */
static void
read_settings(struct search *search, const char *file)
{
	struct git_settings settings = { 0 };

	git_config_parse(search->arena, read_text(search, file), &settings);
	FOR_EACH_IN(each, settings) {
		const char *path = join(search, parent(search, file), each->value);

		if (git_setting_is(each, "include", "path") ||
		    git_setting_is(each, "includeif", "path"))
			add_named(search, &search->places->settings, path);
		else if (git_setting_is(each, "core", "worktree"))
			visit(search, &search->trees, path);
		else if (git_setting_is(each, "core", "hookspath") && *each->value)
			add(search, &search->hook_paths, each->value);
		else if (git_setting_is(each, "submodule", "url"))
			FOR_EACH_IN(top, search->tops)
				visit(search, &search->trees, join(search, *top, each->subsection));
	}
}

static void
search_tree(struct search *search, const char *tree)
{
	const char *entry = join(search, tree, ".git");
	const char *elsewhere = follow_pointer(search, entry, "gitdir: ");

	visit(search, &search->directories, elsewhere ? elsewhere : entry);
}

static void
search_directory(struct search *search, const char *directory)
{
	static const char *const containers[] = { "modules", "worktrees" };
	struct git_places *places = search->places;
	const char *common = follow_pointer(search, join(search, directory, "commondir"), "");
	const char *linked = follow_pointer(search, join(search, directory, "gitdir"), "");

	if (common)
		visit(search, &search->directories, common);
	if (linked)
		visit(search, &search->trees, parent(search, linked));
	add_if_there(search, &places->hooks, join(search, directory, "hooks"));
	add_if_there(search, &places->settings, join(search, directory, "config"));
	add_if_there(search, &places->settings, join(search, directory, "config.worktree"));
	FOR_EACH(name, containers)
		if (S_ISDIR(type_of(search, join(search, directory, *name))))
			add(search, &search->containers, join(search, directory, *name));
}

static bool
is_git_directory(struct search *search, const char *path)
{
	return type_of(search, join(search, path, "config")) ||
	       type_of(search, join(search, path, "commondir"));
}

/*
 * A submodule's name may hold slashes, so its git directory may lie at any depth. A command could
 * plant a `config` on the way there, so the search goes on below one, past all but git's bulk.
 */
static void
search_container(struct search *search, const char *container)
{
	static char *bulk[] = { "/objects", "/refs", "/logs", "/lfs" };
	const struct strings skipped = { bulk, COUNT_OF(bulk) };
	struct strings entries = list_entries(search, container);
	bool in_git = is_git_directory(search, container);

	FOR_EACH_IN(path, entries) {
		bool is_git = is_git_directory(search, *path);
		bool is_bulk = in_git && strings_contain(&skipped, strrchr(*path, '/'));

		if (is_git)
			visit(search, &search->directories, *path);
		if (S_ISDIR(type_of(search, *path)) && (is_git || !is_bulk))
			add(search, &search->containers, *path);
	}
}

/* A hook runs at the top of its work tree, and may be a link to a file of the project. */
static void
finish_hooks(struct search *search)
{
	struct strings *hooks = &search->places->hooks;

	FOR_EACH_IN(path, search->hook_paths)
		FOR_EACH_IN(tree, search->trees)
			add_named(search, hooks, join(search, *tree, *path));
	for (size_t i = 0, directories = hooks->count; i < directories; i++) {
		struct strings entries = list_entries(search, hooks->items[i]);

		FOR_EACH_IN(path, entries)
			if (S_ISLNK(type_of(search, *path)))
				add(search, hooks, *path);
	}
}

int
git_find_places(struct arena *arena, const char *directory, bool may_become_one,
		struct git_places *places)
{
	struct strings shared;
	struct search search = { .arena = arena, .places = places };
	size_t trees = 0, directories = 0, containers = 0, settings = 0;

	if (may_become_one && !type_of(&search, join(&search, directory, ".git")))
		strings_add(arena, &search.tops, directory);
	/* Not just the nearest: git passes over a `.git` that is no repository. */
	for (; *directory; directory = parent(&search, directory))
		if (type_of(&search, join(&search, directory, ".git")))
			strings_add(arena, &search.tops, directory);
	if (search.tops.count == 0)
		return 0;
	search.trees = strings_copy(arena, &search.tops);
	shared = git_user_files(arena);
	FOR_EACH_IN(file, shared)
		add_named(&search, &places->settings, *file);
	while (search.status == 0) {
		if (trees < search.trees.count)
			search_tree(&search, search.trees.items[trees++]);
		else if (directories < search.directories.count)
			search_directory(&search, search.directories.items[directories++]);
		else if (containers < search.containers.count)
			search_container(&search, search.containers.items[containers++]);
		else if (settings < places->settings.count)
			read_settings(&search, places->settings.items[settings++]);
		else
			break;
	}
	finish_hooks(&search);
	return search.status;
}

/* As git does, it stays on one file system and trusts no other user's repository. */
const char *
git_find_top(struct arena *arena, const char *directory)
{
	struct git_places unused = { 0 };
	struct search search = { .arena = arena, .places = &unused };
	struct stat first, status;

	if (stat(directory, &first) < 0)
		return NULL;
	for (; stat(directory, &status) == 0 && status.st_dev == first.st_dev;
	     directory = parent(&search, directory))
		if (type_of(&search, join(&search, directory, ".git/HEAD")) ||
		    S_ISREG(type_of(&search, join(&search, directory, ".git"))))
			return status.st_uid == geteuid() ? directory : NULL;
	return NULL;
}

const char *
git_find_directory(struct arena *arena, const char *top)
{
	struct git_places unused = { 0 };
	struct search search = { .arena = arena, .places = &unused };

	search_tree(&search, top);
	return search.directories.count ? search.directories.items[0] : join(&search, top, ".git");
}

/* With no symlink on the way, since a command could have made that. */
static bool
leads_to(const char *path, const char *directory)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	struct stat found, wanted;

	return fd >= 0 && fstat(fd, &found) == 0 && stat(directory, &wanted) == 0 &&
	       found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino;
}

/* A submodule's git directory names its work tree in core.worktree. */
static bool
names_work_tree(struct search *search, const char *directory, const char *top)
{
	struct git_settings settings = { 0 };

	git_config_parse(search->arena, read_text(search, join(search, directory, "config")),
			 &settings);
	FOR_EACH_IN(each, settings)
		if (git_setting_is(each, "core", "worktree") &&
		    leads_to(join(search, directory, each->value), top))
			return true;
	return false;
}

/* Whoever wrote `commondir` could name any repository, so the place of `own` decides instead. */
const char *
git_find_common(struct arena *arena, const char *top)
{
	struct git_places unused = { 0 };
	struct search search = { .arena = arena, .places = &unused };
	const char *own = git_find_directory(arena, top), *common = own, *back;

	if (path_is_within(own, top))
		return NULL;
	back = follow_pointer(&search, join(&search, own, "gitdir"), "");
	if (back) {
		const char *container = parent(&search, own);

		if (!*container || !same(strrchr(container, '/'), "/worktrees") ||
		    !leads_to(parent(&search, back), top))
			return NULL;
		common = parent(&search, container);
	} else if (!names_work_tree(&search, own, top)) {
		return NULL;
	}
	if (path_is_within(top, common) || !type_of(&search, join(&search, common, "HEAD")) ||
	    !type_of(&search, join(&search, common, "objects")))
		return NULL;
	return common;
}
