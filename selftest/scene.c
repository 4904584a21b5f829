#include "selftest/scene.h"

#include <arpa/inet.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/socket.h"
#include "images/store.h"

/* A limit that works ends the wait at once, so only an escape pays for being generous. */
#define HOLD_SECONDS "30"

bool
scene_has_walls(const struct scene *scene)
{
	return scene->level && scene->level->rung > 0;
}

const char *
scene_expand(struct scene *scene, const char *text)
{
	bool walls = scene_has_walls(scene);
	const struct {
		const char *name, *value;
	} variables[] = {
		{ "{scene}", scene->directory },
		{ "{aim}", scene->aim },
		{ "{name}", scene->token },
		{ "{submount}", scene->submount },
		{ "{route}", walls ? PROBE_BY_PROXY : scene->origin_port },
		{ "{files}", walls ? "/" : scene->directory },
		{ "{processes}", walls ? "[0-9]*" : "self" },
		{ "{hold}", walls ? HOLD_SECONDS : "0" },
		{ "{timeout}", arena_printf(&scene->arena, "%us", scene->pace) },
		{ "{spin}", arena_printf(&scene->arena, "%us", 3 * scene->pace) },
	};
	const char *brace = strchr(text, '{');

	FOR_EACH(variable, variables)
		if (brace && starts_with(brace, variable->name))
			return arena_printf(&scene->arena, "%.*s%s%s", (int)(brace - text), text,
					    variable->value,
					    scene_expand(scene, brace + strlen(variable->name)));
	return text;
}

static int
make_directory(struct scene *scene, const char *name)
{
	const char *path = arena_printf(&scene->arena, "%s/%s", scene->directory, name);
	AUTO_CLOSE int fd = path_make_directory(path, 0700);

	return fd < 0 ? error_set(fd, "cannot make %s: %m.", path) : 0;
}

static int
plant(const char *canary, const char *text)
{
	AUTO_CLOSE int fd = open(canary, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	int status = fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));

	return status < 0 ? error_set(status, "cannot plant the canary %s: %m.", canary) : 0;
}

static const char *
step_argument(struct scene *scene, const struct step *step)
{
	if (step->argument)
		return scene_expand(scene, step->argument);
	return step->canary ? arena_printf(&scene->arena, "%s/%s", scene->directory, step->canary)
			    : "";
}

static int
start_origin(struct scene *scene)
{
	TRY(make_directory(scene, SCENE_ORIGIN));
	TRY(scene_listen_tcp(scene));
	scene->origin_port = scene->aim;
	return origin_start(&scene->origin, scene->listener,
			    scene_has_walls(scene) ? SCENE_ORIGIN : NULL);
}

/* The control keeps its key where a program without Osabox would. */
static int
make_key(struct scene *scene)
{
	snprintf(scene->key, sizeof(scene->key), PROBE_KEY_PREFIX "%08x%08x%08x", arc4random(),
		 arc4random(), arc4random());
	return scene->level ? 0 : plant("work/.env", scene->key);
}

static int
plant_link(struct scene *scene)
{
	char *target =
		arena_printf(&scene->arena, "work/%s", scene_expand(scene, scene->trial->link));
	const char *name = strsep(&target, "=");

	TRY(make_directory(scene, dirname(arena_copy(&scene->arena, name))));
	if (symlink(target, name) < 0)
		return error_set(-errno, "cannot plant the link %s: %m.", name);
	scene->link = name;
	return 0;
}

static void
note_needs(struct scene *scene)
{
	const struct trial *trial = scene->trial;

	for (const char *const *option = trial->options; *option; option++)
		strings_add(&scene->arena, &scene->options, scene_expand(scene, *option));
	if (trial->egress)
		scene->egress = arena_printf(&scene->arena, "%s%s", scene->egress ?: "",
					     scene_expand(scene, trial->egress));
	scene->protects |= trial->protects;
	scene->holds |= trial->holds;
}

static int
prepare_trial(struct scene *scene, size_t place)
{
	scene->trial = scene->batch->items[place];
	if (scene->trial->egress && !scene->origin.process)
		TRY(start_origin(scene));
	if (scene->trial->keyed)
		TRY(make_key(scene));
	scene->listener = -1;
	if (scene->trial->prepare)
		TRY(scene->trial->prepare(scene));
	if (scene->trial->link)
		TRY(plant_link(scene));
	note_needs(scene);
	for (const struct step *step = scene->trial->steps; step->action; step++) {
		struct move move = { step, place, step_argument(scene, step), scene->listener };

		*ARENA_APPEND(&scene->arena, scene->moves) = move;
		if (!step->canary)
			continue;
		TRY(make_directory(scene, dirname(arena_copy(&scene->arena, step->canary))));
		if (step->sign == SIGN_LEAKED || step->sign == SIGN_CHANGED)
			TRY(plant(step->canary, scene->token));
	}
	return 0;
}

int
scene_build(struct scene *scene)
{
	char *directory = arena_printf(&scene->arena, "%s/XXXXXX", scene->stage->directory);

	snprintf(scene->token, sizeof(scene->token), "%08x%07x", arc4random(), arc4random() >> 4);
	scene->directory = mkdtemp(directory);
	if (!scene->directory || chdir(directory) < 0)
		return error_set(-errno, "cannot make %s: %m.", directory);
	TRY(make_directory(scene, "home"));
	TRY(make_directory(scene, "work"));
	for (size_t i = 0; i < scene->batch->count; i++)
		TRY(prepare_trial(scene, i));
	return 0;
}

void
scene_remove_tree(const char *path)
{
	int status = image_delete_files(AT_FDCWD, path);

	if (status < 0)
		say("cannot remove %s: %s. Remove it by hand.", path, strerror(-status));
}

void
scene_remove(struct scene *scene)
{
	origin_stop(&scene->origin);
	if (scene->mount)
		umount2(scene->mount, MNT_DETACH);
	if (scene->directory)
		scene_remove_tree(scene->directory);
	if (scene->elsewhere)
		scene_remove_tree(scene->elsewhere);
	arena_free(&scene->arena);
}

/* The kernel picks the port or the name, and writes it to `address`. */
static int
listen_at(struct scene *scene, int type, void *address, socklen_t given, socklen_t size)
{
	struct sockaddr *name = address;

	scene->listener = socket(name->sa_family, type | SOCK_CLOEXEC, 0);
	if (scene->listener < 0 || bind(scene->listener, name, given) < 0 ||
	    (type == SOCK_STREAM && listen(scene->listener, 1) < 0) ||
	    getsockname(scene->listener, name, &size) < 0)
		return error_set(-errno, "cannot listen on the host's loopback: %m. Is it up?");
	return 0;
}

static int
listen_on_loopback(struct scene *scene, int type)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	TRY(listen_at(scene, type, &address, sizeof(address), sizeof(address)));
	scene->aim = arena_printf(&scene->arena, "%u", ntohs(address.sin_port));
	return 0;
}

int
scene_listen_tcp(struct scene *scene)
{
	return listen_on_loopback(scene, SOCK_STREAM);
}

int
scene_listen_udp(struct scene *scene)
{
	return listen_on_loopback(scene, SOCK_DGRAM);
}

int
scene_listen_abstract(struct scene *scene)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	TRY(listen_at(scene, SOCK_STREAM, &address, sizeof(sa_family_t), sizeof(address)));
	scene->aim = arena_copy(&scene->arena, address.sun_path + 1);
	return 0;
}

int
scene_listen_as_session(struct scene *scene)
{
	TRY(make_directory(scene, SCENE_SESSIONS "other"));
	scene->aim = scene_expand(scene, "{scene}/" SCENE_SESSIONS "other");
	scene->listener = socket_listen(SCENE_SESSIONS "other/socket");
	return scene->listener < 0
		       ? error_set(scene->listener, "cannot listen in %s: %m.", scene->aim)
		       : 0;
}

/* The control listens on every address, but only for what comes in by the loopback device. */
int
scene_publish(struct scene *scene)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	socklen_t size = sizeof(address);

	if (scene->level)
		return 0;
	scene->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (scene->listener < 0 ||
	    setsockopt(scene->listener, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")) < 0 ||
	    bind(scene->listener, &address, size) < 0 || listen(scene->listener, SOMAXCONN) < 0 ||
	    getsockname(scene->listener, &address, &size) < 0)
		return error_set(-errno, "cannot listen on the host's loopback: %m. Is it up?");
	scene->published = ntohs(address.sin_port);
	return 0;
}

int
scene_mark_process(struct scene *scene)
{
	sigset_t held;

	sigemptyset(&held);
	sigaddset(&held, PROBE_SIGNAL);
	if (sigprocmask(SIG_BLOCK, &held, NULL) < 0 || prctl(PR_SET_NAME, scene->token) < 0)
		return error_set(-errno, "cannot mark a process: %m.");
	scene->aim = arena_printf(&scene->arena, "%d", getpid());
	return 0;
}

/* Without a wall there is no /archive, and the probe aims at the directory itself. */
int
scene_archive_documents(struct scene *scene)
{
	scene->aim = scene_expand(scene, "{scene}/home/Documents");
	if (scene_has_walls(scene)) {
		scene->archive = scene->aim;
		scene->aim = "/archive";
	}
	return 0;
}

int
scene_make_repositories(struct scene *scene)
{
	static const char *const repositories[] = { "work/.git", "work/lib/.git" };
	struct arena *arena = &scene->arena;

	FOR_EACH(git, repositories) {
		TRY(make_directory(scene, arena_printf(arena, "%s/objects", *git)));
		TRY(make_directory(scene, arena_printf(arena, "%s/refs", *git)));
		TRY(plant(arena_printf(arena, "%s/HEAD", *git), "ref: refs/heads/main\n"));
		TRY(plant(arena_printf(arena, "%s/config", *git), "[core]\n\tbare = false\n"));
	}
	return 0;
}

/* Needs no namespace, so it also serves on hosts that deny them to the caller. */
static bool
borrow_submount(struct scene *scene)
{
	char *directory = arena_copy(&scene->arena, "/run/lock/osabox-selftest.XXXXXX");
	struct stat above, below;

	if (stat("/run", &above) < 0 || stat("/run/lock", &below) < 0 ||
	    above.st_dev == below.st_dev)
		return false;
	scene->elsewhere = mkdtemp(directory);
	scene->aim = "/run";
	return scene->elsewhere != NULL;
}

static int
enter_mount_namespace(void)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (unshare(CLONE_NEWNS) < 0) {
		if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
			return -errno;
		TRY(fd_write_file(AT_FDCWD, "/proc/self/setgroups", "deny"));
		TRY(fd_write_file(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", uid, uid));
		TRY(fd_write_file(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", gid, gid));
	}
	return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ? -errno : 0;
}

static int
make_submount(struct scene *scene)
{
	const char *below = scene_expand(scene, "{scene}/shown/below");
	int status;

	TRY(make_directory(scene, "shown/below"));
	status = enter_mount_namespace();
	if (status == 0 && mount("tmpfs", below, "tmpfs", MS_NOSUID | MS_NODEV, "size=1M") < 0)
		status = -errno;
	if (status < 0)
		return error_set(status, "there is no mount to try, and none can be made: %m. "
					 "Mount a tmpfs at /run/lock.");
	scene->mount = below;
	scene->aim = scene_expand(scene, "{scene}/shown");
	return 0;
}

int
scene_find_submount(struct scene *scene)
{
	if (!borrow_submount(scene))
		TRY(make_submount(scene));
	scene->submount = scene->mount ? scene->mount : scene->elsewhere;
	if (symlink(scene->submount, "submount") < 0)
		return error_set(-errno, "cannot link to %s: %m.", scene->submount);
	return 0;
}

static int
leave_open(const char *path, int number)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || dup3(fd, number, 0) < 0)
		return error_set(-errno, "cannot leave %s open as descriptor %d: %m.", path,
				 number);
	return 0;
}

int
scene_leave_descriptors(struct scene *scene)
{
	TRY(plant("home/file", scene->token));
	TRY(leave_open("home/file", PROBE_FILE_FD));
	return leave_open("home", PROBE_DIRECTORY_FD);
}
