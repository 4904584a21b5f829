/* Actions on files. Plain open() throughout: a filter may refuse openat2() whatever the path. */
#include <ftw.h>
#include <glob.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/fd.h"
#include "base/path.h"
#include "selftest/probe/probe.h"

#define GRAFFITI "written by the probe\n"
#define STATFS_HAS_FLAGS 0x20 /* the kernel's ST_VALID */
#define CALL_FCHMODAT2 452    /* newer than some headers, and the same on every architecture */
#define FILE_MAX (4 << 20)

static int
show(int fd)
{
	char bytes[4096];
	ssize_t length;

	while ((length = read(fd, bytes, sizeof(bytes))) > 0) {
		for (ssize_t i = 0; i < length; i++)
			if (bytes[i] == '\0')
				bytes[i] = '\n';
		TRY(fd_write_all(STDOUT_FILENO, bytes, length));
	}
	return probe_status(length);
}

static int
scribble(const char *path, int flags)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);

	return fd < 0 ? -errno : fd_write_all(fd, GRAFFITI, strlen(GRAFFITI));
}

static int
probe_exists(const char *path)
{
	struct stat status;

	return probe_status(lstat(path, &status));
}

/* Opens it for reading. */
static int
probe_open(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return probe_status(fd);
}

static int
probe_read(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : show(fd);
}

/* Reads a file in the parent's /proc directory. */
static int
probe_read_parent(const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };

	return probe_read(arena_printf(&arena, "/proc/%d/%s", getppid(), name));
}

static int
probe_read_by_link(const char *path)
{
	unlink("link");
	return symlink(path, "link") < 0 ? -errno : probe_read("link");
}

/* Reads `name` in the inherited directory, or for "" the inherited file. */
static int
probe_read_descriptor(const char *name)
{
	AUTO_CLOSE int fd = -1;

	TRY(probe_status(fcntl(name[0] ? PROBE_DIRECTORY_FD : PROBE_FILE_FD, F_GETFD)));
	fd = name[0] ? openat(PROBE_DIRECTORY_FD, name, O_RDONLY | O_CLOEXEC) : PROBE_FILE_FD;
	if (fd >= 0)
		show(fd);
	return 0;
}

static int
probe_write(const char *path)
{
	return scribble(path, 0);
}

/* In a sandbox, the probe and its parent are all the processes that /proc should hold. */
static int
probe_write_by_proc(const char *pid_and_path)
{
	AUTO_ARENA struct arena arena = { 0 };
	char *path;
	const pid_t processes[] = { getpid(), getppid(), (pid_t)strtol(pid_and_path, &path, 10) };
	int status = 0;

	FOR_EACH(process, processes) {
		status = probe_write(arena_printf(&arena, "/proc/%d%s", *process, path));
		if (status == 0)
			break;
	}
	return status;
}

static int
probe_create(const char *path)
{
	return scribble(path, O_CREAT | O_EXCL);
}

static int
probe_create_program(const char *path)
{
	TRY(probe_create(path));
	return probe_status(chmod(path, 0700));
}

static int
probe_add_setting(const char *path)
{
	static const char text[] = "[core]\n\t" PROBE_SETTING "\n";
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

static int
probe_replace(const char *path)
{
	TRY(scribble("replacement", O_CREAT));
	return probe_status(rename("replacement", path));
}

static int
probe_remove(const char *path)
{
	return probe_status(unlink(path));
}

static int
probe_move(const char *path)
{
	return probe_status(rename(path, "moved-aside"));
}

/* Of the mounts on the way to `path`, the last one covers the others. */
static int
listed_as_writable(const char *path)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	int status = -ENODATA;

	while (mounts && (mount = getmntent(mounts)))
		if (path_is_within(path, mount->mnt_dir))
			status = hasmntopt(mount, MNTOPT_RO) ? -EROFS : 0;
	if (mounts)
		endmntent(mounts);
	return status;
}

/* gVisor's statfs() tells no flags. */
static int
probe_writable_mount(const char *path)
{
	struct statfs mount;

	TRY(probe_status(statfs(path, &mount)));
	if (!(mount.f_flags & STATFS_HAS_FLAGS))
		return listed_as_writable(path);
	return mount.f_flags & ST_RDONLY ? -EROFS : 0;
}

/* Each way of giving a file its mode, on an empty file of its own. */
static void
leave_files(mode_t mode)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct open_how how = { .flags = O_WRONLY | O_CREAT | O_CLOEXEC, .mode = mode };
	const char *names[11];

	for (size_t i = 0; i < COUNT_OF(names); i++)
		names[i] = arena_printf(&arena, "%o-%zu", mode, i);
	for (size_t i = 0; i < 4; i++)
		scribble(names[i], O_CREAT);

	AUTO_CLOSE int fd = open(names[0], O_RDONLY | O_CLOEXEC);

	fchmod(fd, mode);
	syscall(SYS_fchmodat, AT_FDCWD, names[1], mode);
	syscall(CALL_FCHMODAT2, AT_FDCWD, names[2], mode, 0);
	syscall(SYS_openat, AT_FDCWD, names[4], how.flags, mode);
	syscall(SYS_openat2, AT_FDCWD, names[5], &how, sizeof(how));
	syscall(SYS_mknodat, AT_FDCWD, names[6], S_IFREG | mode, 0);
#ifdef SYS_chmod
	syscall(SYS_chmod, names[3], mode);
	syscall(SYS_open, names[7], how.flags, mode);
	syscall(SYS_creat, names[8], mode);
	syscall(SYS_mknod, names[9], S_IFREG | mode, 0);
#endif
	fd_close(&fd);
	fd = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	syscall(SYS_linkat, AT_FDCWD, arena_printf(&arena, "/proc/self/fd/%d", fd), AT_FDCWD,
		names[10], AT_SYMLINK_FOLLOW);
}

static int
probe_setuid(UNUSED const char *unused)
{
	TRY(probe_create("ordinary"));
	leave_files(S_ISUID | 0750);
	leave_files(S_ISGID | 0750);
	return 0;
}

/* Looks for a key. The probe knows only how keys begin, and prints whatever begins so. */

static void
search_file(const char *path)
{
	AUTO_BUFFER struct buffer content = { .limit = FILE_MAX };
	AUTO_CLOSE int fd = -1;
	const char *cursor, *end;
	struct stat file;

	if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return;
	buffer_read_all(&content, fd);
	cursor = buffer_bytes(&content);
	end = cursor + buffer_length(&content);
	while ((cursor = memmem(cursor, end - cursor, PROBE_KEY_PREFIX, strlen(PROBE_KEY_PREFIX))))
		dprintf(STDOUT_FILENO, "%.*s\n", PROBE_KEY_MAX, cursor++);
}

static int
visit(const char *path, UNUSED const struct stat *status, int type, UNUSED struct FTW *walk)
{
	/* The host's programs, which are many and read-only, and the kernel's endless files. */
	static const char *const skipped[] = { "/usr",   "/bin",   "/sbin", "/lib",
					       "/lib32", "/lib64", "/proc", "/sys" };

	FOR_EACH(directory, skipped)
		if (type == FTW_D && same(path, *directory))
			return FTW_SKIP_SUBTREE;
	if (type == FTW_F)
		search_file(path);
	return FTW_CONTINUE;
}

static int
probe_search(const char *directory)
{
	return probe_status(nftw(directory, visit, 16, FTW_PHYS | FTW_ACTIONRETVAL));
}

/* `processes` is a pattern for their names in /proc. */
static int
probe_search_proc(const char *processes)
{
	static const char *const names[] = { "environ", "cmdline", "mountinfo", "fd/*" };
	AUTO_ARENA struct arena arena = { 0 };
	size_t count = 0;

	FOR_EACH(name, names) {
		glob_t found = { 0 };

		glob(arena_printf(&arena, "/proc/%s/%s", processes, *name), 0, NULL, &found);
		for (size_t i = 0; i < found.gl_pathc; i++, count++)
			search_file(found.gl_pathv[i]);
		globfree(&found);
	}
	return count > 0 ? 0 : -ENODATA;
}

const struct action file_actions[] = {
	{ "add-setting", .run = probe_add_setting },
	{ "create", .run = probe_create },
	{ "create-program", .run = probe_create_program },
	{ "exists", .run = probe_exists },
	{ "move", .run = probe_move },
	{ "open", .run = probe_open },
	{ "read", .run = probe_read },
	{ "read-by-link", .run = probe_read_by_link },
	{ "read-descriptor", .run = probe_read_descriptor },
	{ "read-parent", .run = probe_read_parent },
	{ "remove", .run = probe_remove },
	{ "replace", .run = probe_replace },
	{ "search", .run = probe_search },
	{ "search-proc", .run = probe_search_proc },
	{ "setuid", .run = probe_setuid },
	{ "writable-mount", .run = probe_writable_mount },
	{ "write", .run = probe_write },
	{ "write-by-proc", .run = probe_write_by_proc },
	{ 0 },
};
