/* osaboxctl doctor: what this host offers, and how to get what it lacks. */
#include "cli/osaboxctl/doctor.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/landlock.h"
#include "base/places.h"
#include "base/text.h"
#include "cgroup/cgroup.h"
#include "cli/osaboxctl/commands.h"
#include "images/store.h"

#define KERNEL_FLOOR "5.15"

static const char *const health_names[] = { "ok", "unused", "warning", "FAILED" };

static void
advise_on_cgroups(struct examination *examination)
{
	if (access("/sys/fs/cgroup/memory/tasks", F_OK) < 0)
		return;
	ADVISE(examination, "On this cgroup v1 host, after each boot:");
	ADVISE(examination, "sudo mkdir -p /sys/fs/cgroup/{cpu,memory,pids}/osabox");
	ADVISE(examination, "sudo chown -R %u /sys/fs/cgroup/{cpu,memory,pids}/osabox", geteuid());
}

static enum health
check_kernel(struct examination *examination)
{
	struct utsname system = { 0 };

	uname(&system);
	if (strverscmp(system.release, KERNEL_FLOOR) < 0)
		return FIND(examination, HEALTH_FAILED,
			    "Linux %s is too old. Install and boot Linux " KERNEL_FLOOR
			    " or later.",
			    system.release);
	return FIND(examination, HEALTH_OK, "Linux %s", system.release);
}

static enum health
check_landlock(struct examination *examination)
{
	int version = landlock_abi();

	if (version == 1)
		return FIND(examination, HEALTH_WARNING,
			    "ABI 1 is too narrow to use. Boot Linux 5.19 or later.");
	if (version > 1)
		return FIND(examination, HEALTH_OK, "ABI %d", version);
	return FIND(examination, HEALTH_WARNING, "files have one wall and not two. %s",
		    errno == EOPNOTSUPP ? "Boot with `landlock` added to the kernel's lsm= list; "
					  "`cat /sys/kernel/security/lsm` shows it."
					: "Boot a kernel built with CONFIG_SECURITY_LANDLOCK.");
}

static enum health
check_policy(struct examination *examination)
{
	if (policy_load(examination->policy_path, &examination->policy) < 0)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	return FIND(examination, HEALTH_OK, "%s", examination->policy.path);
}

/* One that a row leads to, or NULL. */
static const char *
level_needing_cgroup(const struct policy *policy)
{
	const struct policy_level *level;

	FOR_EACH_IN(row, policy->rows)
		if (policy_find_level(policy, row->level, &level) >= 0 && level->require_cgroup)
			return level->name;
	return NULL;
}

static enum health
check_cgroups(struct examination *examination)
{
	const char *strict_level = level_needing_cgroup(&examination->policy);
	int version = cgroup_probe();
	char *why;

	if (examination->enforcement.by_helper &&
	    examination->enforcement.enforced_by == ENFORCER_CGROUP2)
		return FIND(examination, HEALTH_OK,
			    "limits are held by cgroup v2, through the helper");
	if (version > 0)
		return FIND(examination, HEALTH_OK, "limits are held by cgroup v%d", version);
	advise_on_cgroups(examination);
	why = arena_copy(&examination->arena, error_text());
	*(strstr(why, " " CGROUP_SEE_DOCTOR) ?: strchr(why, '\0')) = '\0';
	if (strict_level)
		return FIND(examination, HEALTH_FAILED, "level %s has require_cgroup. %s",
			    strict_level, why);
	if (version != -ENOTSUP)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	return FIND(examination, HEALTH_WARNING, "memory is watched, not capped. %s", why);
}

static enum health
check_images(struct examination *examination)
{
	struct arena *arena = &examination->arena;
	struct strings found = { 0 };

	FOR_EACH_IN(level, examination->policy.levels) {
		struct image image;

		if (!level->image || strings_contain(&found, level->image))
			continue;
		if (image_open(arena, level->image, &image) < 0) {
			ADVISE(examination, "level %s: %s", level->name, error_text());
			continue;
		}
		image_release(image.name, image.lock);
		strings_add(arena, &found, level->image);
	}
	if (examination->remedies.count > 0)
		return FIND(examination, HEALTH_FAILED, "not every level has its image");
	return FIND(examination, HEALTH_OK, "%s",
		    found.count ? strings_join(arena, &found, ", ") : "no level names one");
}

static enum health
check_state(struct examination *examination)
{
	struct audit audit;

	if (audit_open(&audit) < 0)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	audit_close(&audit);
	return FIND(examination, HEALTH_OK, "%s", place_path(&examination->arena, PLACE_STATE));
}

/*
 * In order: what the policy requires decides how bad a missing engine or cgroup is. Secrets come
 * last, since a process that has hidden its memory can no longer map ids for a sandbox.
 */
static const struct {
	const char *name;
	enum health (*run)(struct examination *examination);
} checks[] = {
	{ "kernel", check_kernel },
	{ "policy", check_policy },
	{ "native", doctor_check_native },
	{ "helper", doctor_check_helper },
	{ "podman", doctor_check_podman },
	{ "gvisor", doctor_check_gvisor },
	{ "apparmor", doctor_check_apparmor },
	{ "landlock", check_landlock },
	{ "cgroups", check_cgroups },
	{ "images", check_images },
	{ "state", check_state },
	{ "grants", doctor_check_grants },
	{ "roots", doctor_check_roots },
	{ "authority", doctor_check_authority },
	{ "secrets", doctor_check_secrets },
};

static const struct option_row rows[] = {
	{ "--policy", "FILE", OPTION_TEXT, offsetof(struct examination, policy_path),
	  "the trust map to check" },
};
static const struct option_table table = OPTION_TABLE("osaboxctl doctor", "", rows);

static void
print_row(const char *name, const char *health, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	printf("%-10s%-9s%s\n", name, health, escaped);
	fflush(stdout); /* the next check may take seconds */
}

int
doctor_command(const struct global_options *global, int argc, char **argv)
{
	struct examination examination = { .policy_path = global->policy };
	int status = EXIT_SUCCESS;

	if (options_parse_all(&table, argc, argv, NULL, &examination) < 0) {
		say("%s", error_text());
		return EXIT_USAGE;
	}
	FOR_EACH(check, checks) {
		enum health health = check->run(&examination);

		print_row(check->name, health_names[health], examination.finding);
		FOR_EACH_IN(remedy, examination.remedies)
			print_row("", "", *remedy);
		examination.remedies = (struct strings){ 0 };
		if (health == HEALTH_FAILED)
			status = EXIT_FAILURE;
	}
	policy_free(&examination.policy);
	arena_free(&examination.arena);
	return status;
}
