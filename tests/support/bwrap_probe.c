/*
 * Prints what a command can see of its sandbox, one fact a line. Linked statically, it runs in an
 * empty root. Standard input is the host's /proc, since a sandbox may have none of its own.
 * The arguments are directories of the host's that are too large to walk, as DEVICE:INODE.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The tests' seccomp programs answer any call that has this as its first argument. */
#define FILTERED 0x5ecc0
#define DESCRIPTORS 256

static char **too_large;

static const char *
outcome(int result)
{
	return result < 0 ? strerrorname_np(errno) : "ok";
}

static void
show_bytes(const char *bytes, ssize_t length)
{
	for (ssize_t i = 0; i < length; i++)
		printf(bytes[i] > ' ' && bytes[i] <= '~' ? "%c" : "\\%03o",
		       (unsigned char)bytes[i]);
}

static void
show_text(const char *text)
{
	show_bytes(text, (ssize_t)strlen(text));
}

static void
show_proc_file(const char *name)
{
	char line[4 * PATH_MAX];
	snprintf(line, sizeof(line), "self/%s", name);
	FILE *file = fdopen(openat(STDIN_FILENO, line, O_RDONLY | O_CLOEXEC), "r");
	if (!file) {
		printf("unreadable %s\n", name);
		return;
	}
	while (fgets(line, sizeof(line), file))
		printf("%s %s", name, line);
	fclose(file);
}

static void
show_namespaces(void)
{
	static const char *const kinds[] = { "cgroup", "ipc", "mnt", "net", "pid", "user", "uts" };
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		char path[32];
		struct stat about = { 0 };
		snprintf(path, sizeof(path), "self/ns/%s", kinds[i]);
		fstatat(STDIN_FILENO, path, &about, 0);
		printf("namespace %s %lu\n", kinds[i], about.st_ino);
	}
}

static void
show_descriptors(void)
{
	struct stat about;
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		if (fstat(fd, &about) == 0)
			printf("descriptor %d type=%o flags=%o\n", fd, about.st_mode & S_IFMT,
			       fcntl(fd, F_GETFL));
}

static void
show_network(void)
{
	struct utsname names;
	struct ifaddrs *all = NULL;
	uname(&names);
	printf("hostname %s %s\n", names.nodename, names.domainname);
	getifaddrs(&all);
	for (const struct ifaddrs *one = all; one; one = one->ifa_next)
		printf("interface %s family=%d flags=%x\n", one->ifa_name,
		       one->ifa_addr ? one->ifa_addr->sa_family : 0, one->ifa_flags);
	freeifaddrs(all);
}

static const char *
leader(pid_t pid)
{
	if (pid == getpid())
		return "own";
	return pid == 0 ? "outside" : pid == getppid() ? "parent's" : "another's";
}

static void
show_process(const char *name)
{
	char directory[PATH_MAX];
	int death_signal = 0;
	prctl(PR_GET_PDEATHSIG, &death_signal);
	printf("argv0 %s\n", name);
	printf("pid %d parent=%d\n", getpid(), getppid());
	printf("session %s group=%s\n", leader(getsid(0)), leader(getpgid(0)));
	printf("death_signal %d\n", death_signal);
	printf("securebits %x\n", prctl(PR_GET_SECUREBITS));
	printf("filtered %s\n", outcome(close(FILTERED)));
	printf("directory %s\n", getcwd(directory, sizeof(directory)) ? directory : outcome(-1));
	for (char **variable = environ; *variable; variable++) {
		printf("environment ");
		show_text(*variable);
		putchar('\n');
	}
}

static bool
is_worth_walking(const char *path, const struct stat *about)
{
	char identity[64];
	struct statfs system;
	snprintf(identity, sizeof(identity), "%lu:%lu", about->st_dev, about->st_ino);
	for (char **other = too_large; *other; other++)
		if (strcmp(*other, identity) == 0)
			return false;
	return statfs(path, &system) == 0 && system.f_type != PROC_SUPER_MAGIC;
}

static void
show_content(const char *path, const struct stat *about)
{
	char bytes[64];
	if (S_ISLNK(about->st_mode)) {
		show_bytes(bytes, readlink(path, bytes, sizeof(bytes)));
	} else if (S_ISREG(about->st_mode)) {
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		printf("size=%ld ", about->st_size);
		if (fd < 0)
			return;
		show_bytes(bytes, read(fd, bytes, 16));
		close(fd);
	} else if (S_ISCHR(about->st_mode)) {
		printf("device=%lx", about->st_rdev);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth. */
static void
show_tree(char path[PATH_MAX], size_t length)
{
	struct stat about;
	printf("file ");
	show_text(path);
	if (lstat(path, &about) < 0) {
		printf(" %s\n", outcome(-1));
		return;
	}
	printf(" %o %d:%d write=%s ", about.st_mode, about.st_uid, about.st_gid,
	       outcome(faccessat(AT_FDCWD, path, W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW)));
	show_content(path, &about);
	putchar('\n');

	DIR *list = S_ISDIR(about.st_mode) && is_worth_walking(path, &about) ? opendir(path) : NULL;
	if (!list)
		return;
	for (const struct dirent *entry; (entry = readdir(list));) {
		size_t end =
			length + snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name);
		if (end < PATH_MAX && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			show_tree(path, end);
	}
	closedir(list);
}

int
main(int argc, char **argv)
{
	static const char *const files[] = { "status",    "mountinfo", "uid_map", "gid_map",
					     "setgroups", "limits",    "cgroup" };
	char path[PATH_MAX] = "/";
	too_large = argv + (argc > 0);
	show_descriptors();
	show_process(argv[0]);
	show_namespaces();
	show_network();
	for (size_t i = 0; i < sizeof(files) / sizeof(*files); i++)
		show_proc_file(files[i]);
	show_tree(path, 0);
	printf("nesting %s\n", outcome(unshare(CLONE_NEWUSER)));
	return 0;
}
