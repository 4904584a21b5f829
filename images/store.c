#include "images/store.h"

#include <ctype.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/listing.h"
#include "base/path.h"
#include "base/places.h"

#define DESCRIPTION "image.json"
#define NAME_MARKS "_-.@:/+"
#define NAME_LENGTH_MAX 200
#define IMPORT_COMMAND "`osaboxctl image import %s SOURCE`"

const char *
image_store(struct arena *arena)
{
	const char *data = place_path(arena, PLACE_DATA);

	return data ? arena_printf(arena, "%s/images", data) : NULL;
}

static char *
replace(char *text, char from, char to)
{
	for (char *at = text; (at = strchr(at, from));)
		*at = to;
	return text;
}

static int
find_link(struct arena *arena, const char *name, const char **link)
{
	const char *store = image_store(arena);
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (length > 0 && name[length] && strchr(NAME_MARKS, name[length])))
		length++;
	if (length == 0 || name[length] || length > NAME_LENGTH_MAX)
		return error_set(-EINVAL,
				 "\"%.*s\" cannot name an image. Use at most %d ASCII letters, "
				 "digits and \"" NAME_MARKS
				 "\", starting with a letter or a digit.",
				 NAME_LENGTH_MAX, name, NAME_LENGTH_MAX);
	if (!store)
		return error_set(-ENOENT, "this account has no home directory to keep images in. "
					  "Set HOME or XDG_DATA_HOME.");
	*link = arena_printf(arena, "%s/names/%s", store,
			     replace(arena_copy(arena, name), '/', '%'));
	return 0;
}

static bool
leads_to(const char *link, int tree)
{
	struct stat named, held;

	return stat(link, &named) == 0 && fstat(tree, &held) == 0 && named.st_dev == held.st_dev &&
	       named.st_ino == held.st_ino;
}

static int
lock_directory(const char *path, int how)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);

	TRY(fd);
	return flock(fd, how) < 0 ? -errno : fd_take(&fd);
}

/* The name may move on, and the tree be deleted, between the lookup and the lock. */
static int
lock_named(const char *link)
{
	for (;;) {
		AUTO_CLOSE int tree = lock_directory(link, LOCK_SH);

		TRY(tree);
		if (leads_to(link, tree))
			return fd_take(&tree);
	}
}

static int
read_description(struct arena *arena, int tree, struct image *image)
{
	AUTO_CLOSE int fd = fd_open(tree, DESCRIPTION, O_RDONLY, 0, 0);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	json_auto_t *description = NULL;
	json_t *variables, *variable;
	json_int_t version, bytes;
	size_t index;

	if (!file)
		return -EINVAL;
	fd_take(&fd);
	description = json_loadf(file, 0, NULL);
	fclose(file);
	if (json_unpack(description, "{s:I, s:I, s:o}", "version", &version, "bytes", &bytes, "env",
			&variables) < 0 ||
	    version != IMAGE_VERSION)
		return -EINVAL;
	json_array_foreach(variables, index, variable) {
		if (!json_is_string(variable))
			return -EINVAL;
		strings_add(arena, &image->environment, json_string_value(variable));
	}
	image->bytes = bytes;
	return 0;
}

static const char *
path_of(struct arena *arena, int fd)
{
	char path[PATH_MAX];
	ssize_t length = readlink(arena_printf(arena, "/proc/self/fd/%d", fd), path, sizeof(path));

	return length > 0 ? arena_copy_bytes(arena, path, length) : NULL;
}

int
image_open(struct arena *arena, const char *name, struct image *image)
{
	struct image found = { .name = name };
	AUTO_CLOSE int tree = -1;
	const char *link;

	TRY(find_link(arena, name, &link));
	tree = lock_named(link);
	if (tree == -ENOENT)
		return error_set(tree, "there is no image %s. Import it with " IMPORT_COMMAND ".",
				 name, name);
	found.tree = tree < 0 ? NULL : path_of(arena, tree);
	if (!found.tree)
		return error_set(tree < 0 ? tree : -errno,
				 "cannot open the image %s: %m. Check the modes of %s.", name,
				 link);
	if (read_description(arena, tree, &found) < 0)
		return error_set(-EINVAL,
				 "the image %s is damaged, or from a later Osabox. Import it again "
				 "with " IMPORT_COMMAND ".",
				 name, name);
	found.lock = fd_take(&tree);
	*image = found;
	return 0;
}

static int
create_tree(struct arena *arena, const char *store, struct image *image)
{
	AUTO_CLOSE int names = path_make_directory(arena_printf(arena, "%s/names", store), 0700);
	AUTO_CLOSE int trees = path_make_directory(arena_printf(arena, "%s/trees", store), 0700);
	char *tree = arena_printf(arena, "%s/trees/XXXXXX", store);
	AUTO_CLOSE int guard = -1;

	TRY(names);
	TRY(trees);
	/* Until it is locked, a new tree looks like garbage. */
	guard = lock_directory(arena_printf(arena, "%s/trees", store), LOCK_SH);
	TRY(guard);
	if (!mkdtemp(tree))
		return -errno;
	image->tree = tree;
	image->lock = lock_directory(tree, LOCK_SH);
	return MIN(image->lock, 0);
}

int
image_create(struct arena *arena, const char *name, struct image *image)
{
	struct image made = { .name = name };
	const char *link;
	int status;

	TRY(find_link(arena, name, &link));
	status = create_tree(arena, image_store(arena), &made);
	if (status < 0)
		return error_set(status,
				 "cannot write in %s: %m. Set XDG_DATA_HOME to a directory that "
				 "you can write.",
				 image_store(arena));
	*image = made;
	return 0;
}

static int
write_description(const struct image *image)
{
	json_t *variables = must(json_array());
	json_auto_t *description =
		must(json_pack("{s:i, s:I, s:o}", "version", IMAGE_VERSION, "bytes",
			       (json_int_t)image->bytes, "env", variables));
	AUTO_CLOSE int fd = fd_open(image->lock, DESCRIPTION, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
	AUTO_FREE char *text = NULL;

	TRY(fd);
	FOR_EACH_IN(variable, image->environment)
		json_array_append_new(variables, json_string(*variable));
	text = must(json_dumps(description, 0));
	return fd_write_all(fd, text, strlen(text));
}

int
image_publish(const struct image *image)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *link, *target = arena_printf(&arena, "../trees%s", strrchr(image->tree, '/'));
	int status;

	TRY(find_link(&arena, image->name, &link));
	status = write_description(image);
	/* The files reach the disk before the name does. */
	if (status == 0 && (syncfs(image->lock) < 0 || symlinkat(target, image->lock, "name") < 0 ||
			    renameat(image->lock, "name", AT_FDCWD, link) < 0))
		status = -errno;
	return status < 0 ? error_set(status, "cannot finish the image in %s: %m.", image->tree)
			  : 0;
}

void
image_release(const char *name, int lock)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *link;
	bool named = find_link(&arena, name, &link) == 0 && leads_to(link, lock);

	close(lock);
	if (!named)
		image_collect();
}

int
image_read_directory(struct arena *arena, int parent, const char *path, struct strings *names)
{
	AUTO_CLOSE int fd = fd_open(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, 0);

	TRY(fd);
	return listing_names(arena, fd, names);
}

int
image_list(struct arena *arena, struct strings *names)
{
	const char *store = image_store(arena);
	int status = store ? image_read_directory(arena, AT_FDCWD,
						  arena_printf(arena, "%s/names", store), names)
			   : 0;

	if (status < 0 && status != -ENOENT)
		return error_set(status, "cannot read %s: %m. Check its modes.", store);
	FOR_EACH_IN(name, *names)
		replace(*name, '%', '/');
	return 0;
}

int
image_remove(const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *link;

	TRY(find_link(&arena, name, &link));
	if (unlink(link) == 0)
		return 0;
	if (errno == ENOENT)
		return error_set(-ENOENT, "there is no image %s. See `osaboxctl image list`.",
				 name);
	return error_set(-errno, "cannot remove %s: %m.", link);
}

/* NOLINTBEGIN(misc-no-recursion): once for each level of the tree */
int
image_delete_files(int parent, const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings names = { 0 };
	AUTO_CLOSE int directory = -1;

	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return 0;
	directory = fd_open(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, 0);
	TRY(directory);
	fchmod(directory, 0700);
	TRY(image_read_directory(&arena, directory, ".", &names));
	FOR_EACH_IN(entry, names)
		TRY(image_delete_files(directory, *entry));
	return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}
/* NOLINTEND(misc-no-recursion) */

/* In doubt, it is. */
static bool
is_named(struct arena *arena, const char *store, const char *id)
{
	const char *directory = arena_printf(arena, "%s/names", store);
	struct strings names = { 0 };

	if (image_read_directory(arena, AT_FDCWD, directory, &names) < 0)
		return true;
	FOR_EACH_IN(name, names) {
		char target[PATH_MAX] = "";

		if (readlink(arena_printf(arena, "%s/%s", directory, *name), target,
			     sizeof(target) - 1) < 0 ||
		    same(basename(target), id))
			return true;
	}
	return false;
}

void
image_collect(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *store = image_store(&arena);
	AUTO_CLOSE int trees =
		store ? lock_directory(arena_printf(&arena, "%s/trees", store), LOCK_EX) : -1;
	struct strings ids = { 0 };

	if (trees < 0 || image_read_directory(&arena, trees, ".", &ids) < 0)
		return;
	FOR_EACH_IN(id, ids) {
		AUTO_CLOSE int tree = lock_directory(
			arena_printf(&arena, "%s/trees/%s", store, *id), LOCK_EX | LOCK_NB);

		if (tree >= 0 && !is_named(&arena, store, *id))
			image_delete_files(trees, *id);
	}
}
