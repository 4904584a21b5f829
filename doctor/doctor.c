#include "doctor/doctor.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/fd.h"
#include "base/landlock.h"
#include "base/places.h"
#include "cgroup/cgroup.h"
#include "images/store.h"
#include "launcher/builder/client.h"
#include "launcher/restriction.h"
#include "netproxy/tls/tls.h"
#include "policy/policy.h"
#include "run/run.h"
#include "secrets/vault.h"

#define OPENS "the profile osabox-userns opens user namespaces to the group osabox"
#define KERNEL_FLOOR "5.15"

struct doctor {
	struct arena arena;
	const char *policy_path;
	struct policy policy;                               /* zeroes if it is not valid */
	struct enforcement enforcements[PLAN_ENGINE_COUNT]; /* zeroes where no sandbox was built */
	enum plan_engine engine;                            /* that the current check is about */
	const char *finding;                                /* of the last check */
	struct strings remedies;                            /* lines to print below it */
};

#define FIND(doctor, health, ...)                                                                  \
	((doctor)->finding = arena_printf(&(doctor)->arena, __VA_ARGS__), (health))

#define ADVISE(doctor, ...)                                                                        \
	strings_add(&(doctor)->arena, &(doctor)->remedies,                                         \
		    arena_printf(&(doctor)->arena, __VA_ARGS__))

/* Whether each engine really starts on this host. */

static const uint32_t rungs[PLAN_ENGINE_COUNT] = {
	[PLAN_ENGINE_NATIVE] = 2,
	[PLAN_ENGINE_PODMAN] = 2,
	[PLAN_ENGINE_GVISOR] = 3,
};

static int
probe_in(const char *workdir, enum plan_engine engine, enum launcher_via via,
	 struct enforcement *enforcement)
{
	struct run run;
	struct sandbox_plan *plan = &run.plan;
	int status;

	run_init(&run, (struct event_listener){ 0 });
	plan->engine = engine;
	plan->rung = rungs[engine];
	plan->workdir = run.job.command.chdir = workdir;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		plan->limits[limit] = limit_kinds[limit].fallback;
	plan_add_root(plan, workdir);
	plan_add_mount(plan, (struct plan_mount){ PLAN_BIND, PLAN_WRITABLE, .source = workdir,
						  .target = workdir });
	status = run_probe(&run, via, enforcement);
	run_free(&run);
	return status;
}

static int
probe(enum plan_engine engine, enum launcher_via via, struct enforcement *enforcement)
{
	char scratch[] = "/tmp/osabox-doctor-XXXXXX";
	AUTO_FREE char *workdir = NULL;
	int status;

	if (!mkdtemp(scratch))
		return error_set(
			-errno,
			"cannot make a directory in /tmp to try one in: %m. Make /tmp writable.");
	workdir = realpath(scratch, NULL);
	status = probe_in(workdir ? workdir : scratch, engine, via, enforcement);
	rmdir(scratch);
	return status;
}

static enum health
check_engine(struct doctor *doctor)
{
	enum plan_engine engine = doctor->engine;
	struct enforcement *enforcement = &doctor->enforcements[engine];

	if (probe(engine, LAUNCHER_VIA_AUTO, enforcement) == 0)
		return FIND(doctor, HEALTH_OK, "built a sandbox of rung %u%s", rungs[engine],
			    enforcement->by_helper ? ", through the helper" : "");
	FOR_EACH_IN(level, doctor->policy.levels)
		if (level->engine == engine)
			return FIND(doctor, HEALTH_FAILED, "level %s needs it: %s", level->name,
				    error_text());
	return FIND(doctor, HEALTH_UNUSED, "%s", error_text());
}

static enum health
check_helper(struct doctor *doctor)
{
	struct enforcement enforcement;

	if (!builder_is_there() && !doctor->enforcements[PLAN_ENGINE_NATIVE].by_helper)
		return FIND(doctor, HEALTH_OK, "not set up, and not needed for namespaces");
	if (probe(PLAN_ENGINE_NATIVE, LAUNCHER_VIA_HELPER, &enforcement) < 0)
		return FIND(doctor, HEALTH_WARNING, "%s", error_text());
	return FIND(doctor, HEALTH_OK, "answers, and admits you");
}

/* The optional AppArmor profile, with which podman and gVisor start on Ubuntu. */

static enum health
check_apparmor(struct doctor *doctor)
{
	const char *set_up = place_program(&doctor->arena, "osabox-setup-helper");
	AUTO_CLOSE int made = -1;
	struct restriction found;

	if (access(RESTRICTION_EXEMPT_PROGRAM, F_OK) < 0)
		return FIND(doctor, HEALTH_OK,
			    "the profile osabox-userns is not installed; only podman and gVisor "
			    "need it, on Ubuntu");
	if (geteuid() == 0)
		return FIND(doctor, HEALTH_OK, OPENS "; root does not need it");
	if (!restriction_has_exemption())
		return FIND(doctor, HEALTH_UNUSED,
			    OPENS ", which this login is not in. Run `sudo %s --apparmor`, and log "
				  "in again.",
			    set_up);
	made = restriction_make_namespace();
	if (made >= 0)
		return FIND(doctor, HEALTH_OK, OPENS ", and so to you");
	found = restriction_find();
	if (found.kind != RESTRICTION_APPARMOR)
		return FIND(doctor, HEALTH_WARNING,
			    "the profile osabox-userns does not help here. %s.", found.name);
	return FIND(doctor, HEALTH_WARNING,
		    RESTRICTION_EXEMPT_PROGRAM " cannot make a user namespace: %s. Load the "
					       "profile osabox-userns with `sudo %s --apparmor`.",
		    strerror(-made), set_up);
}

/* Whether what the grants rely on is there and whole: paths, certificates and secrets. */

static void
check_path(struct doctor *doctor, const char *grant, const char *key, const char *path, int mode)
{
	if (access(path, mode) < 0)
		ADVISE(doctor, "[grant %s] %s \"%s\": %s. Name a path that you can reach.", grant,
		       key, path, strerror(errno));
}

static enum health
check_grants(struct doctor *doctor)
{
	FOR_EACH_IN(grant, doctor->policy.grants) {
		FOR_EACH_IN(path, grant->read)
			check_path(doctor, grant->name, "read", *path, F_OK);
		FOR_EACH_IN(path, grant->write)
			check_path(doctor, grant->name, "write", *path, F_OK);
		if (!grant->ca_file)
			continue;
		/* In a tunnel the client reads the certificates, and mbedTLS need not. */
		if (grant->allow.count == 0)
			check_path(doctor, grant->name, "ca_file", grant->ca_file, R_OK);
		else if (tls_check_roots(grant->ca_file) < 0)
			ADVISE(doctor, "[grant %s] ca_file: %s", grant->name, error_text());
	}
	if (doctor->remedies.count > 0)
		return FIND(doctor, HEALTH_FAILED, "not every grant has its files");
	return FIND(doctor, HEALTH_OK, "each read, write and ca_file path is there");
}

static enum health
check_roots(struct doctor *doctor)
{
	if (tls_check_roots(NULL) < 0)
		return FIND(doctor, HEALTH_WARNING, "no public host can be verified: %s",
			    error_text());
	return FIND(doctor, HEALTH_OK, "%s", place_system_roots());
}

static enum health
check_authority(struct doctor *doctor)
{
	AUTO_CLOSE int state = place_open(PLACE_STATE);
	int status;

	if (state < 0)
		return FIND(doctor, HEALTH_FAILED, "%s", error_text());
	status = tls_check_authority(state);
	if (status == 0)
		return FIND(doctor, HEALTH_OK, "the proxy's key and certificate are good");
	if (status == -ENOENT)
		return FIND(doctor, HEALTH_OK, "the next run with egress makes it");
	if (status != -EBADMSG && status != -EKEYEXPIRED)
		return FIND(doctor, HEALTH_FAILED, "%s", error_text());
	ADVISE(doctor, "The next run with egress also replaces it.");
	return FIND(doctor, HEALTH_WARNING, "%s", error_text());
}

/* The secrets of one vault that some grant names. */
static struct strings
granted_secrets(struct doctor *doctor, enum vault_store store)
{
	struct strings names = { 0 };

	FOR_EACH_IN(secret, doctor->policy.secrets) {
		bool granted = false;

		FOR_EACH_IN(grant, doctor->policy.grants)
			granted |= strings_contain(&grant->secrets, secret->name);
		if (granted && secret->system == (store == VAULT_SYSTEM))
			strings_add(&doctor->arena, &names, secret->name);
	}
	return names;
}

static enum health
check_vault(struct doctor *doctor, enum vault_store store, const struct strings *names)
{
	AUTO_VAULT struct vault vault = { .store.lock = -1 };
	enum health health = HEALTH_OK;

	if (vault_hide_process() < 0 || vault_open(&vault, store, false) < 0) {
		ADVISE(doctor, "%s", error_text());
		return names->count > 0 ? HEALTH_FAILED : HEALTH_WARNING;
	}
	FOR_EACH_IN(name, *names) {
		if (entries_find(&vault.entries, *name))
			continue;
		ADVISE(doctor, "the secret %s has no value. Run: %s set %s", *name,
		       vault.store.command, *name);
		health = HEALTH_FAILED;
	}
	return health;
}

static enum health
check_secrets(struct doctor *doctor)
{
	struct strings own = granted_secrets(doctor, VAULT_USER);
	struct strings system = granted_secrets(doctor, VAULT_SYSTEM);
	enum health health = check_vault(doctor, VAULT_USER, &own);

	if (system.count > 0 && geteuid() != 0)
		ADVISE(doctor, "Only root can check the system's: sudo osaboxctl doctor");
	else if (system.count > 0 && check_vault(doctor, VAULT_SYSTEM, &system) != HEALTH_OK)
		health = HEALTH_FAILED;
	if (health == HEALTH_FAILED)
		return FIND(doctor, health, "not every grant has its secrets");
	if (health == HEALTH_WARNING)
		return FIND(doctor, health, "your vault does not open, and no grant needs it");
	return FIND(doctor, health, "your vault has each secret that a grant needs from it");
}

static enum health
check_kernel(struct doctor *doctor)
{
	struct utsname system = { 0 };

	uname(&system);
	if (strverscmp(system.release, KERNEL_FLOOR) < 0)
		return FIND(doctor, HEALTH_FAILED,
			    "Linux %s is too old. Install and boot Linux " KERNEL_FLOOR
			    " or later.",
			    system.release);
	return FIND(doctor, HEALTH_OK, "Linux %s", system.release);
}

static enum health
check_landlock(struct doctor *doctor)
{
	int version = landlock_abi();

	if (version == 1)
		return FIND(doctor, HEALTH_WARNING,
			    "ABI 1 is too narrow to use. Boot Linux 5.19 or later.");
	if (version > 1)
		return FIND(doctor, HEALTH_OK, "ABI %d", version);
	return FIND(doctor, HEALTH_WARNING, "files have one wall and not two. %s",
		    errno == EOPNOTSUPP ? "Boot with `landlock` added to the kernel's lsm= list; "
					  "`cat /sys/kernel/security/lsm` shows it."
					: "Boot a kernel built with CONFIG_SECURITY_LANDLOCK.");
}

static enum health
check_policy(struct doctor *doctor)
{
	if (policy_load(doctor->policy_path, &doctor->policy) < 0)
		return FIND(doctor, HEALTH_FAILED, "%s", error_text());
	return FIND(doctor, HEALTH_OK, "%s", doctor->policy.path);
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
check_cgroups(struct doctor *doctor)
{
	const char *strict_level = level_needing_cgroup(&doctor->policy);
	int version = cgroup_probe();

	if (doctor->enforcements[PLAN_ENGINE_NATIVE].by_helper &&
	    doctor->enforcements[PLAN_ENGINE_NATIVE].enforced_by == ENFORCER_CGROUP2)
		return FIND(doctor, HEALTH_OK, "limits are held by cgroup v2, through the helper");
	if (version > 0)
		return FIND(doctor, HEALTH_OK, "limits are held by cgroup v%d", version);
	if (strict_level)
		return FIND(doctor, HEALTH_FAILED, "level %s has require_cgroup. %s", strict_level,
			    error_text());
	if (version != -ENOTSUP)
		return FIND(doctor, HEALTH_FAILED, "%s", error_text());
	return FIND(doctor, HEALTH_WARNING, "memory is watched, not capped. %s", error_text());
}

static enum health
check_images(struct doctor *doctor)
{
	struct arena *arena = &doctor->arena;
	struct strings found = { 0 };

	FOR_EACH_IN(level, doctor->policy.levels) {
		struct image image;

		if (!level->image || strings_contain(&found, level->image))
			continue;
		if (image_open(arena, level->image, &image) < 0) {
			ADVISE(doctor, "level %s: %s", level->name, error_text());
			continue;
		}
		image_release(image.name, image.lock);
		strings_add(arena, &found, level->image);
	}
	if (doctor->remedies.count > 0)
		return FIND(doctor, HEALTH_FAILED, "not every level has its image");
	return FIND(doctor, HEALTH_OK, "%s",
		    found.count ? strings_join(arena, &found, ", ") : "no level names one");
}

static enum health
check_state(struct doctor *doctor)
{
	struct audit audit;

	if (audit_open(&audit) < 0)
		return FIND(doctor, HEALTH_FAILED, "%s", error_text());
	audit_close(&audit);
	return FIND(doctor, HEALTH_OK, "%s", place_path(&doctor->arena, PLACE_STATE));
}

/*
 * In order: what the policy requires decides how bad a missing engine or cgroup is. Secrets come
 * last, since a process that has hidden its memory can no longer map ids for a sandbox.
 */
static const struct {
	const char *name;
	enum health (*run)(struct doctor *doctor);
	enum plan_engine engine;
} checks[] = {
	{ "kernel", .run = check_kernel },
	{ "policy", .run = check_policy },
	{ "native", check_engine, PLAN_ENGINE_NATIVE },
	{ "helper", .run = check_helper },
	{ "podman", check_engine, PLAN_ENGINE_PODMAN },
	{ "gvisor", check_engine, PLAN_ENGINE_GVISOR },
	{ "apparmor", .run = check_apparmor },
	{ "landlock", .run = check_landlock },
	{ "cgroups", .run = check_cgroups },
	{ "images", .run = check_images },
	{ "state", .run = check_state },
	{ "grants", .run = check_grants },
	{ "roots", .run = check_roots },
	{ "authority", .run = check_authority },
	{ "secrets", .run = check_secrets },
};

void
doctor_examine(const char *policy_path, doctor_report *report, void *context)
{
	struct doctor doctor = { .policy_path = policy_path };

	FOR_EACH(check, checks) {
		enum health health;

		doctor.engine = check->engine;
		health = check->run(&doctor);
		report(check->name, health, doctor.finding, &doctor.remedies, context);
		doctor.remedies = (struct strings){ 0 };
	}
	policy_free(&doctor.policy);
	arena_free(&doctor.arena);
}
