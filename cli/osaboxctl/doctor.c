/* osaboxctl doctor: what this host offers, and how to get what it lacks. */
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "base/text.h"
#include "cgroup/cgroup.h"
#include "cli/osaboxctl/commands.h"
#include "images/store.h"
#include "launcher/builder/builder.h"
#include "plan/audit/audit.h"
#include "policy/policy.h"

#define KERNEL_FLOOR "5.15"
#define LANDLOCK_ASK_VERSION 1 /* LANDLOCK_CREATE_RULESET_VERSION */

enum health {
	HEALTH_OK,
	HEALTH_WARNING, /* runs work, with less than they could have */
	HEALTH_FAILED,  /* runs are refused */
};

static const char *const health_names[] = { "ok", "warning", "FAILED" };

struct examination {
	struct arena arena;
	const char *policy_path;
	const char *strict_level;    /* one that a row leads to and that needs a cgroup, or NULL */
	struct strings images;       /* that the policy's levels name */
	struct launcher_offer offer; /* of the sandbox that was tried; zeroes if it failed */
	const char *finding;         /* of the last check */
	struct strings remedies;     /* lines to print below it */
};

#define FIND(examination, health, ...)                                                             \
	((examination)->finding = arena_printf(&(examination)->arena, __VA_ARGS__), (health))

static void
advise(struct examination *examination, const char *line)
{
	strings_add(&examination->arena, &examination->remedies, line);
}

static void
advise_on_cgroups(struct examination *examination)
{
	if (access("/sys/fs/cgroup/memory/tasks", F_OK) < 0)
		return;
	advise(examination, "On this cgroup v1 host, after each boot:");
	advise(examination, "sudo mkdir -p /sys/fs/cgroup/{cpu,memory,pids}/osabox");
	advise(examination,
	       arena_printf(&examination->arena,
			    "sudo chown -R %u /sys/fs/cgroup/{cpu,memory,pids}/osabox", geteuid()));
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

static int
probe_in(const char *workdir, enum launcher_via via, struct launcher_offer *offer)
{
	struct plan plan;
	int status;

	plan_init(&plan);
	plan.engine = PLAN_ENGINE_NATIVE;
	plan.rung = 2;
	plan.workdir = plan.chdir = workdir;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		plan.limits[limit] = limit_kinds[limit].fallback;
	strings_add(&plan.arena, &plan.argv, "true");
	plan_set_variable(&plan, "HOME", workdir);
	plan_add_root(&plan);
	plan_add_mount(&plan, (struct plan_mount){ PLAN_BIND, PLAN_WRITABLE, .source = workdir,
						   .target = workdir });
	status = launcher_probe(&plan, via, offer);
	plan_free(&plan);
	return status;
}

static int
probe(enum launcher_via via, struct launcher_offer *offer)
{
	char scratch[] = "/tmp/osabox-doctor-XXXXXX";
	AUTO_FREE char *workdir = NULL;
	int status;

	if (!mkdtemp(scratch))
		return error_set(
			-errno,
			"cannot make a directory in /tmp to try one in: %m. Make /tmp writable.");
	workdir = realpath(scratch, NULL);
	status = probe_in(workdir ? workdir : scratch, via, offer);
	rmdir(scratch);
	return status;
}

static enum health
check_sandbox(struct examination *examination)
{
	if (probe(LAUNCHER_VIA_AUTO, &examination->offer) < 0)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	return FIND(examination, HEALTH_OK, "built one of rung 2%s",
		    examination->offer.via == LAUNCHER_VIA_HELPER ? ", through the helper" : "");
}

static enum health
check_helper(struct examination *examination)
{
	struct launcher_offer offer;

	if (!builder_is_there() && examination->offer.via == LAUNCHER_VIA_DIRECT)
		return FIND(examination, HEALTH_OK, "not set up, and not needed for namespaces");
	if (probe(LAUNCHER_VIA_HELPER, &offer) < 0)
		return FIND(examination, HEALTH_WARNING, "%s", error_text());
	return FIND(examination, HEALTH_OK, "answers, and admits you");
}

static enum health
check_landlock(struct examination *examination)
{
	long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_ASK_VERSION);

	if (version == 1)
		return FIND(examination, HEALTH_WARNING,
			    "ABI 1 is too narrow to use. Boot Linux 5.19 or later.");
	if (version > 1)
		return FIND(examination, HEALTH_OK, "ABI %ld", version);
	return FIND(examination, HEALTH_WARNING, "files have one wall and not two. %s",
		    errno == EOPNOTSUPP ? "Boot with `landlock` added to the kernel's lsm= list; "
					  "`cat /sys/kernel/security/lsm` shows it."
					: "Boot a kernel built with CONFIG_SECURITY_LANDLOCK.");
}

static enum health
check_policy(struct examination *examination)
{
	struct policy policy = { 0 };
	const struct policy_level *level;
	enum health health;

	if (policy_load(examination->policy_path, &policy) < 0)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	FOR_EACH_IN(row, policy.rows)
		if (policy_find_level(&policy, row->level, &level) >= 0 && level->require_cgroup)
			examination->strict_level = arena_copy(&examination->arena, level->name);
	FOR_EACH_IN(each, policy.levels)
		if (each->image && !strings_contain(&examination->images, each->image))
			strings_add(&examination->arena, &examination->images, each->image);
	health = FIND(examination, HEALTH_OK, "%s", policy.path);
	policy_free(&policy);
	return health;
}

static enum health
check_cgroups(struct examination *examination)
{
	int version = cgroup_probe();

	if (examination->offer.via == LAUNCHER_VIA_HELPER &&
	    examination->offer.enforced_by == ENFORCER_CGROUP2)
		return FIND(examination, HEALTH_OK,
			    "limits are held by cgroup v2, through the helper");
	if (version > 0)
		return FIND(examination, HEALTH_OK, "limits are held by cgroup v%d", version);
	advise_on_cgroups(examination);
	if (examination->strict_level)
		return FIND(examination, HEALTH_FAILED, "level %s has require_cgroup. %s",
			    examination->strict_level, error_text());
	if (version != -ENOTSUP)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	return FIND(examination, HEALTH_WARNING, "memory is watched, not capped. %s", error_text());
}

static enum health
check_images(struct examination *examination)
{
	FOR_EACH_IN(name, examination->images) {
		struct image image;

		if (image_open(&examination->arena, *name, &image) < 0)
			return FIND(examination, HEALTH_FAILED, "%s", error_text());
		image_release(image.name, image.lock);
	}
	if (examination->images.count == 0)
		return FIND(examination, HEALTH_OK, "no level names one");
	return FIND(examination, HEALTH_OK, "%s",
		    strings_join(&examination->arena, &examination->images, ", "));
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

/* In order: what the policy requires decides how bad a missing cgroup is. */
static const struct {
	const char *name;
	enum health (*run)(struct examination *examination);
} checks[] = {
	{ "kernel", check_kernel },     { "sandbox", check_sandbox }, { "helper", check_helper },
	{ "landlock", check_landlock }, { "policy", check_policy },   { "cgroups", check_cgroups },
	{ "images", check_images },     { "state", check_state },
};

static const struct option_row rows[] = {
	{ "--policy", "FILE", OPTION_TEXT, offsetof(struct examination, policy_path),
	  "the trust map to check" },
};
static const struct option_table table = OPTION_TABLE("osaboxctl doctor", "", rows);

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
		AUTO_FREE char *finding = text_escape(examination.finding);

		printf("%-10s%-9s%s\n", check->name, health_names[health], finding);
		FOR_EACH_IN(remedy, examination.remedies)
			printf("%19s%s\n", "", *remedy);
		examination.remedies = (struct strings){ 0 };
		if (health == HEALTH_FAILED)
			status = EXIT_FAILURE;
	}
	arena_free(&examination.arena);
	return status;
}
