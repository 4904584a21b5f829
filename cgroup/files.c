#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define PERIOD_US 100000
#define QUOTA_MIN_US 1000 /* the kernel refuses less */

const char *const cgroup_controller_names[] = { "memory", "pids", "cpu", "cpuacct" };
char cgroup_mounts[CGROUP_UNIFIED + 1][PATH_MAX];

/* Where `word` ends in `text`, if it stands there whole. */
static const char *
after_word(const char *text, const char *word)
{
	while (*text) {
		size_t length = strcspn(text, " \n");

		if (length == strlen(word) && starts_with(text, word))
			return text + length;
		text += length + strspn(text + length, " \n");
	}
	return NULL;
}

unsigned
cgroup_read_controllers(int directory, const char *file)
{
	unsigned controllers = 0;
	char text[256];

	if (fd_read_file(directory, file, text, sizeof(text)) < 0)
		return 0;
	for (int i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
		if (after_word(text, cgroup_controller_names[i]))
			controllers |= CGROUP_BIT(i);
	return controllers;
}

uint64_t
cgroup_read_number(int directory, const char *file, const char *key)
{
	const char *number;
	char text[4096];

	if (fd_read_file(directory, file, text, sizeof(text)) < 0)
		return 0;
	number = key ? after_word(text, key) : text;
	return number ? strtoull(number, NULL, 10) : 0;
}

int
cgroup_set_number(int directory, const char *file, uint64_t value)
{
	int code = value == CGROUP_NO_LIMIT ? fd_write_file(directory, file, "max")
					    : fd_write_file(directory, file, "%" PRIu64, value);

	return code < 0 ? error_set(code, "Cannot set the cgroup's %s: %m.", file) : 0;
}

/* Takes `path` for a hierarchy that has no mount yet, unless another file system is there. */
static bool
try_mount(int hierarchy, const char *path)
{
	long type = hierarchy == CGROUP_UNIFIED ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC;
	struct statfs mount;

	if (!*cgroup_mounts[hierarchy] && statfs(path, &mount) == 0 && mount.f_type == type)
		snprintf(cgroup_mounts[hierarchy], PATH_MAX, "%s", path);
	return *cgroup_mounts[hierarchy];
}

/* The mount table can be long, so it is read only if something is not in its usual place. */
int
cgroup_find_mounts(void)
{
	bool complete = true;
	char path[64];
	FILE *table;

	FOR_EACH(mount, cgroup_mounts)
		**mount = '\0';
	if (try_mount(CGROUP_UNIFIED, CGROUP_MOUNT) &&
	    (cgroup_read_controllers(AT_FDCWD, CGROUP_MOUNT "/cgroup.controllers") &
	     CGROUP_BIT(CGROUP_MEMORY)))
		return 2;
	for (int i = 0; i < CGROUP_UNIFIED; i++) {
		snprintf(path, sizeof(path), CGROUP_MOUNT "/%s", cgroup_controller_names[i]);
		complete &= try_mount(i, path);
	}
	table = complete ? NULL : setmntent("/proc/self/mounts", "re");
	for (const struct mntent *entry; table && (entry = getmntent(table));) {
		if (same(entry->mnt_type, "cgroup2"))
			try_mount(CGROUP_UNIFIED, entry->mnt_dir);
		for (int i = 0; i < CGROUP_UNIFIED && same(entry->mnt_type, "cgroup"); i++)
			if (hasmntopt(entry, cgroup_controller_names[i]))
				try_mount(i, entry->mnt_dir);
	}
	if (table)
		endmntent(table);
	return *cgroup_mounts[CGROUP_UNIFIED] && !*cgroup_mounts[CGROUP_MEMORY] ? 2 : 1;
}

struct cgroup_bandwidth
cgroup_bandwidth(uint64_t thousandths)
{
	uint64_t period = PERIOD_US;

	if (thousandths * period / 1000 < QUOTA_MIN_US)
		period *= 10;
	return (struct cgroup_bandwidth){ thousandths * period / 1000, period };
}
