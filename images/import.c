/* podman flattens an image by exporting a container of it, which is never started. */
#include "images/import.h"

#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/program.h"

#define ANSWER_MAX (1 << 20)
#define SAVED_COPY "saved.tar"
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct podman {
	struct import *import;
	struct strings options; /* that choose its store */
};

/* Returns its standard output. Its own messages go to the user. */
static int
start(const struct podman *podman, const char *const *words, pid_t *child)
{
	struct arena *arena = &podman->import->arena;
	struct strings argv = { 0 };
	char path[PATH_MAX];
	int ends[2];

	strings_add(arena, &argv, "podman");
	FOR_EACH_IN(option, podman->options)
		strings_add(arena, &argv, *option);
	for (; *words; words++)
		strings_add(arena, &argv, *words);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(-errno, "cannot make a pipe: %m.");
	*child = -ENOENT;
	if (program_find("podman", path))
		*child = program_start(
			&(struct program){ (const char *const *)argv.items, environ, .path = path,
					   .fds = { STDIN_FILENO, ends[1], STDERR_FILENO } });
	close(ends[1]);
	if (*child > 0)
		return ends[0];
	close(ends[0]);
	return error_set(*child,
			 "%s is neither a directory nor a tarball of a root file system, so it "
			 "takes podman, which cannot be started: %m. Install it with `sudo apt-get "
			 "install podman`.",
			 podman->import->source);
}

static int
finish(const struct podman *podman, pid_t child, const char *verb)
{
	if (program_wait(child) != 0)
		return error_set(-EIO, "`podman %s` failed for %s. Its own message says why.", verb,
				 podman->import->source);
	return 0;
}

/* `answer` may be NULL. */
static int
ask(const struct podman *podman, const char *const *words, char **answer)
{
	AUTO_BUFFER struct buffer output = { .limit = ANSWER_MAX };
	pid_t child = -1;
	int fd = start(podman, words, &child), status;

	TRY(fd);
	status = buffer_read_all(&output, fd);
	close(fd);
	TRY(finish(podman, child, words[0]));
	if (status < 0)
		return error_set(status, "cannot read podman's answer: %m.");
	if (answer)
		*answer = arena_copy(&podman->import->arena, buffer_bytes(&output));
	return 0;
}

static int
read_variables(const struct podman *podman, const char *image)
{
	struct import *import = podman->import;
	json_auto_t *variables = NULL;
	json_t *variable;
	char *answer;
	size_t index;

	TRY(ask(podman, WORDS("inspect", "--type=image", "--format={{json .Config.Env}}", image),
		&answer));
	variables = json_loads(answer, JSON_DECODE_ANY, NULL);
	if (!variables)
		return error_set(-EINVAL, "podman's description of %s is not JSON.",
				 import->source);
	json_array_foreach(variables, index, variable)
		if (json_is_string(variable))
			strings_add(&import->arena, &import->image.environment,
				    json_string_value(variable));
	return 0;
}

static int
unpack_container(const struct podman *podman, const char *container)
{
	pid_t child = -1;
	int fd = start(podman, WORDS("export", container), &child), status;

	TRY(fd);
	status = unpack_archive(podman->import, fd);
	close(fd);
	if (status == 0)
		return finish(podman, child, "export");
	program_wait(child);
	return status;
}

static int
flatten(const struct podman *podman, const char *image)
{
	struct import *import = podman->import;
	const char *container = arena_printf(&import->arena, "osabox-import-%s",
					     strrchr(import->image.tree, '/') + 1);
	int status;

	TRY(read_variables(podman, image));
	status = ask(podman,
		     WORDS("create", "--pull=never", "--network=none", "--image-volume=ignore",
			   "--name", container, image, "true"),
		     NULL);
	if (status == 0)
		status = unpack_container(podman, container);
	TRY(ask(podman, WORDS("rm", "--force", "--ignore", container), NULL));
	return status;
}

static int
podman_import_named(struct import *import)
{
	const struct podman podman = { .import = import };
	int status = ask(&podman, WORDS("image", "exists", import->source), NULL);

	if (status == -EIO)
		return error_set(-ENOENT,
				 "%s is neither a file nor an image that podman has. Check the "
				 "path, or fetch it with `podman pull %s`.",
				 import->source, import->source);
	TRY(status);
	return flatten(&podman, import->source);
}

static int
load_and_flatten(const struct podman *podman)
{
	struct import *import = podman->import;
	const char *copy = arena_printf(&import->arena, "%s/" SAVED_COPY, import->image.tree);
	const char *source = import->source, *plain = NULL, *first, *other;
	char *ids;

	/* podman fails on some compressed archives. */
	TRY(unpack_decompress(import, copy, &plain));
	TRY(ask(podman, WORDS("load", "--quiet", "--input", plain), NULL));
	TRY(ask(podman, WORDS("images", "--quiet"), &ids));
	first = strsep(&ids, "\n");
	while ((other = strsep(&ids, "\n")))
		if (*other && !same(other, first))
			return error_set(-EINVAL, "%s holds several images. Save one alone.",
					 source);
	return flatten(podman, first);
}

/* Into a store of its own: loading would move the user's tags. */
static int
podman_import_saved(struct import *import)
{
	struct podman podman = { .import = import };
	struct arena *arena = &import->arena;
	char state[] = "/tmp/osabox-import-XXXXXX"; /* podman refuses a long path */
	const char *reason;
	int status;

	if (!mkdtemp(state))
		return error_set(-errno, "cannot make a directory in /tmp: %m. Make it writable.");
	strings_add(arena, &podman.options,
		    arena_printf(arena, "--root=%s/podman", import->image.tree));
	strings_add(arena, &podman.options, arena_printf(arena, "--runroot=%s", state));
	strings_add(arena, &podman.options, "--storage-driver=vfs");
	status = load_and_flatten(&podman);
	reason = arena_copy(arena, error_text());
	/* Only podman can delete the files of its subordinate ids. */
	ask(&podman, WORDS("rmi", "--all", "--force"), NULL);
	image_delete_files(import->image.lock, "podman");
	image_delete_files(import->image.lock, SAVED_COPY);
	image_delete_files(AT_FDCWD, state);
	return status < 0 ? error_set(status, "%s", reason) : 0;
}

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
