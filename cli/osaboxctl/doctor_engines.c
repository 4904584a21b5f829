/* Whether each engine really starts on this host. */
#include <unistd.h>

#include "cli/osaboxctl/doctor.h"
#include "launcher/builder/client.h"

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
check_engine(struct examination *examination, enum plan_engine engine,
	     struct enforcement *enforcement)
{
	if (probe(engine, LAUNCHER_VIA_AUTO, enforcement) == 0)
		return FIND(examination, HEALTH_OK, "built a sandbox of rung %u%s", rungs[engine],
			    enforcement->by_helper ? ", through the helper" : "");
	FOR_EACH_IN(level, examination->policy.levels)
		if (level->engine == engine)
			return FIND(examination, HEALTH_FAILED, "level %s needs it: %s",
				    level->name, error_text());
	return FIND(examination, HEALTH_UNUSED, "%s", error_text());
}

enum health
doctor_check_native(struct examination *examination)
{
	return check_engine(examination, PLAN_ENGINE_NATIVE, &examination->enforcement);
}

enum health
doctor_check_podman(struct examination *examination)
{
	return check_engine(examination, PLAN_ENGINE_PODMAN, &(struct enforcement){ 0 });
}

enum health
doctor_check_gvisor(struct examination *examination)
{
	return check_engine(examination, PLAN_ENGINE_GVISOR, &(struct enforcement){ 0 });
}

enum health
doctor_check_helper(struct examination *examination)
{
	struct enforcement enforcement;

	if (!builder_is_there() && !examination->enforcement.by_helper)
		return FIND(examination, HEALTH_OK, "not set up, and not needed for namespaces");
	if (probe(PLAN_ENGINE_NATIVE, LAUNCHER_VIA_HELPER, &enforcement) < 0)
		return FIND(examination, HEALTH_WARNING, "%s", error_text());
	return FIND(examination, HEALTH_OK, "answers, and admits you");
}
