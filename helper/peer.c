/* Who is calling, and from where. All of it comes from the kernel and the user database. */
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "helper/internal.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

/* Only the pages that are used cost anything. */
static gid_t groups[NGROUPS_MAX];

static int
read_peer_groups(const struct call *call)
{
	socklen_t size = sizeof(groups);

	if (getsockopt(call->connection, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return error_set(-errno, "the helper cannot learn your groups: %m.");
	return (int)(size / sizeof(*groups));
}

static bool
is_among_groups(gid_t gid, int count)
{
	for (int i = 0; i < count; i++)
		if (groups[i] == gid)
			return true;
	return false;
}

/* The entry's own list is the quick way. Only getgrouplist() asks every source. */
static bool
is_listed(const struct passwd *account, const struct group *entry)
{
	int count = COUNT_OF(groups);
	gid_t gid = entry->gr_gid;

	for (char **member = entry->gr_mem; *member; member++)
		if (same(*member, account->pw_name))
			return true;
	return account->pw_gid == gid ||
	       is_among_groups(gid,
			       getgrouplist(account->pw_name, account->pw_gid, groups, &count));
}

/* Sets *gid, and *entry if the database has the group. One that is given by number need not. */
static int
find_group(const char *group, gid_t *gid, const struct group **entry)
{
	uint64_t number;

	if (units_parse_count(group, &number) == 0 && number < (gid_t)-1) {
		*gid = number;
		*entry = getgrgid(*gid);
		return 0;
	}
	*entry = getgrnam(group);
	if (!*entry)
		return error_set(-ENOENT,
				 "the helper serves the group %s, which does not exist. Run: sudo "
				 "groupadd --system %s",
				 group, group);
	*gid = (*entry)->gr_gid;
	return 0;
}

/* The database decides where it can, so that joining and leaving both count with no new login. */
int
peer_check_member(const struct call *call, const char *group)
{
	const struct passwd *account;
	const struct group *entry;
	gid_t gid;

	if (call->peer.uid == 0)
		return 0;
	TRY(find_group(group, &gid, &entry));
	account = getpwuid(call->peer.uid);
	if (account && entry
		    ? is_listed(account, entry)
		    : call->peer.gid == gid || is_among_groups(gid, read_peer_groups(call)))
		return 0;
	if (!account)
		return error_set(-EACCES,
				 "the helper serves only the group %s, and uid %u has no account. "
				 "Make one, and run: sudo usermod -aG %s NAME",
				 group, call->peer.uid, group);
	return error_set(-EACCES,
			 "the helper serves only the group %s, and %s is not in it. No new login "
			 "is needed after: sudo usermod -aG %s %s",
			 group, account->pw_name, group, account->pw_name);
}

void
peer_prepare(const char *group)
{
	const struct group *entry;
	gid_t gid;

	getpwuid(HELPER_NOBODY);
	if (find_group(group, &gid, &entry) < 0)
		say("%s", error_text());
}

int
peer_take_groups(const struct call *call)
{
	int count = read_peer_groups(call);

	TRY(count);
	if (setgroups(count, groups) < 0)
		return error_set(-errno, "the helper cannot take your groups: %m.");
	return 0;
}

static bool
runs_as(int process, uid_t uid)
{
	char status[1024], *field;

	if (fd_read_file(process, "status", status, sizeof(status)) < 0)
		return false;
	field = strstr(status, "\nUid:\t");
	field = field ? strchr(field + strlen("\nUid:\t"), '\t') : NULL; /* the effective one */
	return field && strtoul(field, NULL, 10) == uid;
}

/*
 * Opens the peer's /proc/PID. If the peer still lives afterwards, the pid was not reused. An
 * older kernel cannot tell, but the process must at least be the same user's.
 */
static int
open_process(const struct call *call)
{
	AUTO_CLOSE int process = -1;
	AUTO_CLOSE int pidfd = -1;
	socklen_t size = sizeof(pidfd);
	char path[32];
	bool pinned;

	snprintf(path, sizeof(path), "/proc/%d", call->peer.pid);
	process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (getsockopt(call->connection, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0)
		pinned = syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0;
	else
		pinned = errno == ENOPROTOOPT && runs_as(process, call->peer.uid);
	if (process < 0 || !pinned)
		return error_set(-ESRCH, "the helper cannot see the process that connected. Keep "
					 "it alive, in the helper's pid namespace or below.");
	return fd_take(&process);
}

/* Whether the peer's /proc/PID/`name` leads to the same thing as `ours`. */
static bool
shares(int process, const char *name, const char *ours)
{
	struct stat theirs, own;

	return fstatat(process, name, &theirs, 0) == 0 && stat(ours, &own) == 0 &&
	       theirs.st_dev == own.st_dev && theirs.st_ino == own.st_ino;
}

/* The program sees our files, so a peer that was given another view would gain by calling. */
int
peer_check_view(const struct call *call, bool foreign_mounts)
{
	AUTO_CLOSE int process = open_process(call);
	char root[2];

	TRY(process);
	if (!shares(process, "ns/user", "/proc/self/ns/user"))
		return error_set(-EACCES, "the helper serves no caller in another user namespace. "
					  "Call it from the host.");
	/* The link's text gives away a chroot into a second mount of the same root. */
	if (readlinkat(process, "root", root, sizeof(root)) != 1 || !shares(process, "root", "/"))
		return error_set(-EACCES,
				 "the helper serves no caller in a chroot. Call it from the host.");
	if (!foreign_mounts && !shares(process, "ns/mnt", "/proc/self/ns/mnt"))
		return error_set(-EACCES,
				 "the caller is in another mount namespace, where paths may mean "
				 "something else. To serve it with the host's paths, set "
				 "foreign_mounts = yes under [helper] in the helper's policy.");
	return 0;
}
