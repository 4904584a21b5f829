/* gitrepository-layout(5) describes the files that are followed here. */
#include "workspace/git.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "workspace/git_config.h"

/* Each list is a queue that grows while it is gone through, and holds nothing twice. */
struct search {
	struct arena *arena;
	struct git_places *places;
	struct strings trees;       /* that may have a `.git` */
	struct strings directories; /* that may be git directories */
	struct strings containers;  /* `modules`, `worktrees` and what lies in them */
	struct strings hook_paths;  /* relative values of core.hooksPath */
	int status;
};

static const char *
join(struct search *search, const char *directory, const char *path)
{
	const char *home = starts_with(path, "~/") ? place_home(search->arena) : NULL;

	if (home)
		return arena_printf(search->arena, "%s/%s", home, path + 2);
	return path[0] == '/' ? path : arena_printf(search->arena, "%s/%s", directory, path);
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

static void
add_if_there(struct search *search, struct strings *list, const char *path)
{
	struct stat status;

	if (lstat(path, &status) == 0)
		add(search, list, path);
}

/* By its real name, so that a circle of symlinks or of ".." ends. */
static void
visit(struct search *search, struct strings *queue, const char *path)
{
	char real[PATH_MAX];

	if (access(path, F_OK) == 0 && realpath(path, real))
		add(search, queue, real);
}

/* "" for what is not a regular file that we can read. */
static char *
read_text(struct search *search, const char *path)
{
	AUTO_BUFFER struct buffer text = { .limit = GIT_CONFIG_BYTES_MAX };
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
		fd = fd_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, 0);
	if (fd >= 0 && buffer_read_all(&text, fd) == -EMSGSIZE)
		search->status = error_set(-EFBIG,
					   "cannot protect git's hooks and settings: %s has more "
					   "than %d bytes. Shorten it.",
					   path, GIT_CONFIG_BYTES_MAX);
	return arena_copy(search->arena, buffer_bytes(&text));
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
read_settings(struct search *search, const char *file, const char *tree)
{
	struct git_settings settings = { 0 };

	git_config_parse(search->arena, read_text(search, file), &settings);
	FOR_EACH_IN(each, settings) {
		const char *path = join(search, parent(search, file), each->value);

		if (git_setting_is(each, "include", "path") ||
		    git_setting_is(each, "includeif", "path"))
			add_if_there(search, &search->places->settings, path);
		else if (git_setting_is(each, "core", "worktree"))
			visit(search, &search->trees, path);
		else if (git_setting_is(each, "core", "hookspath") && *each->value)
			add(search, &search->hook_paths, each->value);
		else if (git_setting_is(each, "submodule", "url"))
			visit(search, &search->trees, join(search, tree, each->subsection));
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
	visit(search, &search->containers, join(search, directory, "modules"));
	visit(search, &search->containers, join(search, directory, "worktrees"));
}

/*
 * A submodule's name may hold slashes, so its git directory may lie at any depth. A command could
 * plant a `config` on the way there, so the search goes on below one, past all but git's bulk.
 */
static void
search_container(struct search *search, const char *container)
{
	static char *bulk[] = { "objects", "refs", "logs", "lfs", "hooks", "info", "branches" };
	const struct strings skipped = { bulk, COUNT_OF(bulk) };
	bool is_git = access(join(search, container, "config"), F_OK) == 0 ||
		      access(join(search, container, "commondir"), F_OK) == 0;
	DIR *listing = opendir(container);

	if (is_git)
		add(search, &search->directories, container);
	if (!listing && errno == EACCES)
		search->status = error_set(-EACCES,
					   "cannot protect git's hooks and settings in %s: %m. "
					   "Make it readable again with `chmod u+rx`.",
					   container);
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const char *name = entry->d_name;

		if (entry->d_type == DT_REG || same(name, ".") || same(name, "..") ||
		    (is_git && strings_contain(&skipped, name)))
			continue;
		visit(search, entry->d_type == DT_LNK ? &search->directories : &search->containers,
		      join(search, container, name));
	}
	closedir(listing);
}

/* The nearest directory at or above this one that has a `.git`, or "". */
static const char *
find_top(struct search *search, const char *directory)
{
	while (*directory && access(join(search, directory, ".git"), F_OK) < 0)
		directory = parent(search, directory);
	return directory;
}

int
git_find_places(struct arena *arena, const char *directory, struct git_places *places)
{
	static const char *const shared[] = { "/etc/gitconfig", "~/.gitconfig",
					      "~/.config/git/config" };
	struct search search = { .arena = arena, .places = places };
	const char *top = find_top(&search, directory);
	size_t trees = 0, directories = 0, containers = 0, settings = 0;

	if (!*top)
		return 0;
	add(&search, &search.trees, top);
	FOR_EACH(file, shared)
		add_if_there(&search, &places->settings, join(&search, "", *file));
	while (search.status == 0) {
		if (trees < search.trees.count)
			search_tree(&search, search.trees.items[trees++]);
		else if (directories < search.directories.count)
			search_directory(&search, search.directories.items[directories++]);
		else if (containers < search.containers.count)
			search_container(&search, search.containers.items[containers++]);
		else if (settings < places->settings.count)
			read_settings(&search, places->settings.items[settings++], top);
		else
			break;
	}
	/* A hook runs at the top of its work tree. */
	FOR_EACH_IN(path, search.hook_paths)
		FOR_EACH_IN(tree, search.trees)
			add_if_there(&search, &places->hooks, join(&search, *tree, *path));
	return search.status;
}
