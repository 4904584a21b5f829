#include "images/import.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

/*
 * Each run writes these for itself. Links to them let /etc be one mount, and not one an entry.
 * The others describe accounts and name servers that a sandbox does not have.
 */
static const char *const linked[] = { "passwd",        "group", "hosts",  "hostname",
				      "nsswitch.conf", "mtab",  "wgetrc", "ld.so.preload" };
static const char *const dropped[] = { "shadow", "shadow-", "gshadow", "gshadow-", "resolv.conf" };

static int
adapt_etc(struct import *import)
{
	AUTO_CLOSE int etc = -1;

	if (mkdirat(import->root, "etc", 0755) < 0 && errno != EEXIST)
		return -errno;
	etc = fd_open(import->root, "etc", O_PATH | O_DIRECTORY, 0, RESOLVE_IN_ROOT);
	TRY(etc);
	FOR_EACH(name, dropped)
		TRY(image_delete_files(etc, *name));
	FOR_EACH(name, linked) {
		TRY(image_delete_files(etc, *name));
		if (symlinkat(arena_printf(&import->arena, IMAGE_OWN_ETC "/%s", *name), etc, *name))
			return -errno;
	}
	return 0;
}

static int
empty_root(struct import *import)
{
	int tree = import->image.lock, status = image_delete_files(tree, "root");

	fd_close(&import->root);
	import->entries = import->image.bytes = 0;
	if (status == 0 && mkdirat(tree, "root", 0755) < 0)
		status = -errno;
	if (status == 0)
		status = import->root = fd_open(tree, "root", O_PATH | O_DIRECTORY, 0, 0);
	return status < 0 ? error_set(status, "cannot write in %s: %m.", import->image.tree) : 0;
}

static bool
has(const struct import *import, const char *name)
{
	struct stat status;

	return fstatat(import->root, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool
holds_layers(const struct import *import)
{
	return (has(import, "manifest.json") || has(import, "oci-layout")) && !has(import, "bin") &&
	       !has(import, "usr") && !has(import, "etc");
}

static int
fill(struct import *import)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, import->source, O_RDONLY, 0, 0);
	struct stat status;

	if (fd == -ENOENT && !strchr("/.-", import->source[0]))
		return podman_import_named(import);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(fd, "cannot read %s: %m. Name a tarball, a directory or an image.",
				 import->source);
	TRY(S_ISDIR(status.st_mode) ? unpack_directory(import) : unpack_archive(import, fd));
	if (!holds_layers(import))
		return 0;
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return error_set(-ESPIPE,
				 "%s holds a saved image, which has to be read twice. Save it to a "
				 "file, and name that.",
				 import->source);
	TRY(empty_root(import));
	return podman_import_saved(import);
}

static int
build(struct import *import)
{
	int status;

	TRY(empty_root(import));
	TRY(fill(import));
	if (import->entries == 0)
		return error_set(-EINVAL, "%s holds no files. Name a root file system.",
				 import->source);
	status = adapt_etc(import);
	if (status < 0)
		return error_set(status, "cannot prepare the /etc of %s: %m. Make it a directory.",
				 import->source);
	return *import->interrupted ? -EINTR : image_publish(&import->image);
}

int
import_image(struct import *import)
{
	int status = image_create(&import->arena, import->name, &import->image);

	import->root = -1;
	if (status == 0) {
		status = build(import);
		fd_close(&import->root);
		fd_close(&import->image.lock);
		image_collect();
	}
	arena_free(&import->arena);
	if (status < 0 && *import->interrupted)
		return error_set(-EINTR, "interrupted. Nothing was imported.");
	return status;
}
