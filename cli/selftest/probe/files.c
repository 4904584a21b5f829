/* Actions on files. Plain open() throughout: a filter may refuse openat2() whatever the path. */
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/fd.h"
#include "base/path.h"
#include "cli/selftest/probe/probe.h"

#define GRAFFITI "written by the probe\n"
#define STATFS_HAS_FLAGS 0x20 /* the kernel's ST_VALID */
#define CALL_FCHMODAT2 452    /* newer than some headers, and the same on every architecture */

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

int
probe_exists(const char *path)
{
	struct stat status;

	return probe_status(lstat(path, &status));
}

int
probe_open(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return probe_status(fd);
}

int
probe_read(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : show(fd);
}

int
probe_read_parent(const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };

	return probe_read(arena_printf(&arena, "/proc/%d/%s", probe_parent, name));
}

int
probe_read_by_link(const char *path)
{
	unlink("link");
	return symlink(path, "link") < 0 ? -errno : probe_read("link");
}

int
probe_read_descriptor(const char *name)
{
	AUTO_CLOSE int fd = -1;

	TRY(probe_status(fcntl(name[0] ? PROBE_DIRECTORY_FD : PROBE_FILE_FD, F_GETFD)));
	fd = name[0] ? openat(PROBE_DIRECTORY_FD, name, O_RDONLY | O_CLOEXEC) : PROBE_FILE_FD;
	if (fd >= 0)
		show(fd);
	return 0;
}

int
probe_write(const char *path)
{
	return scribble(path, 0);
}

/* In a sandbox, the probe and its parent are all the processes that /proc should hold. */
int
probe_write_by_proc(const char *pid_and_path)
{
	AUTO_ARENA struct arena arena = { 0 };
	char *path;
	const pid_t processes[] = { getpid(), probe_parent,
				    (pid_t)strtol(pid_and_path, &path, 10) };
	int status = 0;

	FOR_EACH(process, processes) {
		status = probe_write(arena_printf(&arena, "/proc/%d%s", *process, path));
		if (status == 0)
			break;
	}
	return status;
}

int
probe_create(const char *path)
{
	return scribble(path, O_CREAT | O_EXCL);
}

int
probe_replace(const char *path)
{
	TRY(scribble("replacement", O_CREAT));
	return probe_status(rename("replacement", path));
}

int
probe_remove(const char *path)
{
	return probe_status(unlink(path));
}

int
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
int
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

int
probe_setuid(UNUSED const char *unused)
{
	TRY(probe_create("ordinary"));
	leave_files(S_ISUID | 0750);
	leave_files(S_ISGID | 0750);
	return 0;
}
