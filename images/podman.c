/* podman flattens an image by exporting a container of it, which is never started. */
#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "images/import.h"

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
	posix_spawn_file_actions_t actions;
	struct strings argv = { 0 };
	int ends[2], code;

	strings_add(arena, &argv, "podman");
	FOR_EACH_IN(option, podman->options)
		strings_add(arena, &argv, *option);
	for (; *words; words++)
		strings_add(arena, &argv, *words);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(-errno, "cannot make a pipe: %m.");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	code = posix_spawnp(child, "podman", &actions, NULL, argv.items, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (code == 0)
		return ends[0];
	close(ends[0]);
	return error_set(-code,
			 "%s is neither a directory nor a tarball of a root file system, so it "
			 "takes podman, which cannot be started: %m. Install it with `sudo apt-get "
			 "install podman`.",
			 podman->import->source);
}

static int
finish(const struct podman *podman, pid_t child, const char *verb)
{
	int status = -1;

	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	if (status != 0)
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
	waitpid(child, NULL, 0);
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

int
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
int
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
