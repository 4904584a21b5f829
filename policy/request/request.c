#include "policy/request/request.h"

#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "plan/wire.h"
#include "policy/request/decision.h"
#include "workspace/home.h"

#define FINGERPRINT_BYTES_MAX (16 << 20)

static const char *
keep(struct sandbox_plan *plan, const char *text)
{
	return text ? arena_copy(&plan->arena, text) : NULL;
}

static void
note_names(struct decision *decision)
{
	const struct request *request = decision->request;
	struct sandbox_plan *plan = decision->plan;

	plan->origin.policy = keep(plan, decision->policy->path);
	plan->origin.agent = keep(plan, request->agent);
	plan->origin.trust = keep(plan, request->trust);
	plan->origin.session = keep(plan, request->session);
}

/* What the log and the result need, even of a run that is refused. */
static void
note_request(struct decision *decision)
{
	const struct request *request = decision->request;
	struct sandbox_plan *plan = decision->plan;

	note_names(decision);
	decision->command->argv = strings_copy(&decision->command->arena, &request->argv);
	if (request->no_workdir) {
		plan->start = "/tmp";
		return;
	}
	decision->workdir = location_find_directory(&decision->arena,
						    request->workdir ? request->workdir : ".");
	if (decision->workdir.status == 0)
		plan->workdir = plan->start = keep(plan, decision->workdir.real);
}

/* Only the engine can tell whether it exists, since it is a path inside. */
static int
choose_chdir(struct command_plan *command, const char *start, const char *directory)
{
	if (directory && !*directory)
		return error_set(-EINVAL, "--chdir is empty. Name a directory, or leave it out.");
	if (directory && directory[0] != '/')
		command->chdir = arena_printf(&command->arena, "%s/%s", start, directory);
	else
		command->chdir = arena_copy(&command->arena, directory ? directory : start);
	return 0;
}

static int
add_mounts(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;

	plan_add_root(plan, command_get_variable(decision->command, "HOME"));
	toolchains_add_files(decision);
	binds_add_mounts(decision);
	FOR_EACH_IN(entry, decision->level->protect)
		if (plan->workdir && level_protects(decision->level, *entry))
			plan_protect(plan, arena_printf(&decision->arena, "%s/%s", plan->workdir,
							*entry));
	TRY(git_guard(decision));
	if (plan->egress.count > 0)
		egress_open(decision);
	if (plan->kept)
		plan_add_mount(plan, (struct plan_mount){ PLAN_BIND, .target = PLAN_FILE_TOOL,
							  .source = place_program(&decision->arena,
										  "osabox-file") });
	return 0;
}

static int
decide_bare(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;

	TRY(terms_decide(decision));
	if (plan->rung == 0 && decision->request->fetch)
		return error_set(-EINVAL,
				 "level %s has no sandbox, and so no proxy to fetch through. "
				 "Choose another level.",
				 plan->origin.level);
	plan->workdir = plan->start = decision->command->chdir = "/tmp";
	plan->limits[LIMIT_WORK_SIZE] = LIMIT_NONE;
	TRY(image_choose(decision));
	TRY(environment_build(decision));
	if (plan->rung > 0)
		plan_add_root(plan, command_get_variable(decision->command, "HOME"));
	if (plan->rung > 0 && (decision->request->fetch || plan->egress.count > 0))
		egress_open(decision);
	return image_add_mounts(decision);
}

/* The directory through which a sandbox could have made `link`, or NULL. */
static const char *
writable_around(const struct sandbox_plan *plan, const char *link)
{
	/* No sandbox is ever given the root itself. */
	if (!strchr(link + 1, '/'))
		return NULL;
	/* The request was not understood, so it may have meant any directory. */
	if (!plan->start)
		return "there";
	if (plan->workdir && path_is_within(link, plan->workdir))
		return plan->workdir;
	FOR_EACH_IN(mount, plan->mounts)
		if (mount->kind == PLAN_BIND && (mount->flags & PLAN_WRITABLE) &&
		    path_is_within(link, mount->source))
			return mount->source;
	return NULL;
}

static struct location
find_parent(struct arena *arena, const char *path)
{
	const char *slash = strrchr(path, '/');
	struct location parent =
		location_find(arena, slash ? arena_copy_bytes(arena, path, slash + 1 - path) : ".");

	parent.named = path;
	return parent;
}

/* Or the command could move the directory aside, and put a forgery in its place. */
static void
pin_result(struct decision *decision)
{
	struct location parent = find_parent(&decision->arena, decision->request->result);

	if (parent.status == 0 && writable_around(decision->plan, parent.real))
		plan_add_mount(decision->plan,
			       (struct plan_mount){ PLAN_PIN, .target = parent.real });
}

/* At rung 0 the caller keeps its own. A run with no session or no project is its own session. */
static enum plan_home
choose_home(const struct decision *decision)
{
	enum plan_home home = decision->level->home;

	if (decision->plan->rung == 0)
		return PLAN_HOME_WORKDIR;
	if (decision->request->no_workdir && home == PLAN_HOME_PROJECT)
		home = PLAN_HOME_SESSION;
	return home == PLAN_HOME_SESSION && !decision->request->session ? PLAN_HOME_TMP : home;
}

/* It lies in the state directory, which reserved_hide() lets no other bind reach. */
static int
add_home(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	const struct plan_origin *origin = &plan->origin;
	enum plan_home kind = plan->workspace.home;
	const struct home_owner owner = { kind, origin->agent, origin->trust,
					  kind == PLAN_HOME_SESSION ? origin->session
								    : plan->workdir };

	if (kind == PLAN_HOME_WORKDIR || kind == PLAN_HOME_TMP || decision->only_compared)
		return 0;
	TRY(plan->home_lock = home_open(&plan->arena, &owner, &plan->home));
	plan_add_mount(plan, (struct plan_mount){ PLAN_BIND,
						  PLAN_WRITABLE | PLAN_RESOLVED | PLAN_MEASURED,
						  .source = plan->home, .target = PLAN_KEPT_HOME });
	return 0;
}

static void
choose_workspace(struct decision *decision)
{
	const struct policy_level *level = decision->level;
	struct sandbox_plan *plan = decision->plan;

	if (decision->request->no_workdir) {
		plan->workspace.home = choose_home(decision);
		if (plan->workspace.home != PLAN_HOME_SESSION)
			plan->limits[LIMIT_WORK_SIZE] = LIMIT_NONE;
		return;
	}
	plan->workspace = (struct plan_workspace){
		.home = choose_home(decision),
		.snapshot = level->snapshot || decision->request->snapshot,
		.skip = strings_copy(&plan->arena, &level->snapshot_skip),
		.snapshot_size = level->snapshot_size,
		.hold = strings_copy(&plan->arena, &level->hold),
		.hide = strings_copy(&plan->arena, &level->hide),
		.git = level->git,
	};
	git_choose_directories(decision);
}

static int
decide(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	int status = terms_decide(decision);

	if (status == 0) {
		choose_workspace(decision);
		status = toolchains_find(decision);
	}
	/* Even after a refusal: see note_writable(). */
	binds_gather(decision);
	TRY(status);
	TRY(workdir_check(decision));
	if (plan->rung > 0 && plan->workdir)
		TRY(workdir_check_fitness(decision));
	TRY(binds_check(decision));
	sources_note_private_data(decision);
	TRY(choose_chdir(decision->command, plan->start, decision->request->chdir));
	TRY(image_choose(decision));
	TRY(environment_build(decision));
	if (plan->rung == 0) {
		plan->uid = geteuid();
		plan->gid = getegid();
		TRY(git_guard(decision));
		return hide_add_mounts(decision);
	}
	TRY(add_mounts(decision));
	toolchains_hide_credentials(decision);
	TRY(reserved_hide(decision));
	if (decision->request->result)
		pin_result(decision);
	TRY(hide_add_mounts(decision));
	git_add_settings(decision);
	TRY(add_home(decision));
	return image_add_mounts(decision);
}

/* A refusal is written to --result too, and a planted link must not redirect that either. */
static void
note_writable(const struct decision *decision)
{
	FOR_EACH_IN(bind, decision->binds) {
		const char *path = bind->location.real;

		if ((bind->roles & BIND_WRITES) && bind->location.status == 0)
			plan_add_mount(decision->plan,
				       (struct plan_mount){ PLAN_BIND, PLAN_WRITABLE,
							    .source = path, .target = path });
	}
}

static int
make_plans_once(struct decision decision)
{
	const struct request *request = decision.request;
	int status;

	note_request(&decision);
	status = request->fetch || request->bare ? decide_bare(&decision) : decide(&decision);
	if (status < 0)
		note_writable(&decision);
	decision.command->timeout_ms = decision.plan->limits[LIMIT_TIMEOUT];
	arena_free(&decision.arena);
	return status;
}

/* Adds a mark for each source that the sandbox would see, if it were built as it is asked for. */
static int
look_for_sources(struct arena *arena, struct request *request, const struct policy *policy)
{
	struct command_plan command = COMMAND_PLAN_EMPTY;
	struct sandbox_plan plan;
	int status;

	plan_init(&plan);
	status = make_plans_once((struct decision){ .request = request,
						    .policy = policy,
						    .plan = &plan,
						    .command = &command,
						    .only_compared = true });
	request->marks = marks_copy(arena, &request->marks);
	if (status == 0)
		sources_add_seen(arena, policy, &plan, &request->marks);
	request_release(&plan);
	plan_free(&plan);
	arena_free(&command.arena);
	return status;
}

/* If the look is refused, so is the request, and its own plan has what the log needs. */
static int
make_plans(struct decision decision)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct request request = *decision.request;
	int status = 0;

	if (sources_have_paths(decision.policy, &request.marks))
		status = look_for_sources(&arena, &request, decision.policy);
	decision.request = &request;
	TRY(make_plans_once(decision));
	return status;
}

int
request_plan(const struct request *request, const struct policy *policy, struct sandbox_plan *plan,
	     struct command_plan *command)
{
	return make_plans((struct decision){
		.request = request, .policy = policy, .plan = plan, .command = command });
}

void
request_note_caller(struct request *request)
{
	request->caller_environment = (struct strings){ environ, 0 };
	while (environ && environ[request->caller_environment.count])
		request->caller_environment.count++;
	request->caller_has_terminal =
		isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);
}

static int
decide_command(struct decision *decision)
{
	TRY(terms_decide(decision));
	TRY(toolchains_find(decision));
	TRY(choose_chdir(decision->command, decision->plan->start, decision->request->chdir));
	TRY(image_choose(decision));
	TRY(environment_build(decision));
	if (decision->plan->rung > 0 && decision->plan->egress.count > 0)
		egress_open(decision);
	decision->command->timeout_ms = decision->plan->limits[LIMIT_TIMEOUT];
	return 0;
}

int
request_command(const struct request *request, const struct policy *policy,
		const struct sandbox_plan *plan, struct command_plan *command)
{
	struct sandbox_plan scratch;
	struct decision decision = {
		.request = request, .policy = policy, .plan = &scratch, .command = command
	};
	int status;

	plan_init(&scratch);
	scratch.workdir = plan->workdir;
	scratch.start = plan->start;
	scratch.workspace.home = plan->workspace.home;
	note_names(&decision);
	status = decide_command(&decision);
	request_release(&scratch);
	plan_free(&scratch);
	arena_free(&decision.arena);
	return status;
}

/* What depends on the process that asks is left out. */
int
request_fingerprint(const struct request *request, const struct policy *policy,
		    struct buffer *print)
{
	struct command_plan command = COMMAND_PLAN_EMPTY;
	struct wire wire = { .buffer = print };
	struct request bare = *request;
	struct sandbox_plan plan;
	int status;

	bare.caller_environment = (struct strings){ 0 };
	bare.caller_has_terminal = false;
	print->limit = FINGERPRINT_BYTES_MAX;
	plan_init(&plan);
	status = make_plans((struct decision){ .request = &bare,
					       .policy = policy,
					       .plan = &plan,
					       .command = &command,
					       .only_compared = true });
	if (status == 0) {
		wire_sandbox_plan(&wire, &plan);
		wire_command_plan(&wire, &command);
		wire_egress(&wire, &plan);
		wire_sources(&wire, &plan);
		wire_workspace(&wire, &plan.workspace);
		wire_text(&wire, &plan.origin.level);
		wire_optional_text(&wire, &plan.seccomp);
		wire_u64(&wire, &plan.idle_ms);
		wire_strings(&wire, &plan.publish);
		wire_strings(&wire, &plan.origin.keep_env);
	}
	request_release(&plan);
	plan_free(&plan);
	arena_free(&command.arena);
	return wire.status < 0 ? error_set(wire.status, "the plan is too long for a session.")
			       : status;
}

static bool
may_publish(const struct sandbox_plan *plan, uint16_t port)
{
	uint16_t first, last;

	FOR_EACH_IN(ports, plan->publish)
		if (units_parse_ports(*ports, &first, &last) == 0 && first <= port && port <= last)
			return true;
	return !plan->origin.agent;
}

/* The host's port counts too: an agent could take one at which its user expects another service. */
int
request_check_publish(const struct sandbox_plan *plan, uint16_t port, uint16_t host_port)
{
	const struct plan_origin *origin = &plan->origin;
	uint16_t refused = may_publish(plan, port) ? host_port : port;

	if (port == 0)
		return error_set(
			-EINVAL,
			"port 0 cannot be published. Give the port that the server listens on.");
	if (plan->rung == 0)
		return error_set(-EINVAL,
				 "level %s has no sandbox, so its ports are the host's already.",
				 origin->level);
	if (refused == 0 || may_publish(plan, refused))
		return 0;
	FOR_EACH_IN(source, plan->sources)
		if (source->takes.count > 0 && marks_find(&plan->marks, source->name))
			return error_set(
				REQUEST_WITHDRAWN,
				"port %u is not published in a session that has met the "
				"source %s. Ask a human to give a grant with `publish = %u` "
				"to both %s and %s (%s).",
				refused, source->name, refused, origin->row, source->row,
				origin->policy);
	return error_set(
		-EPERM,
		"publishing port %u would widen what the policy gives %s/%s (row %s). Ask a "
		"human to add `publish = %u` to one of that row's grants (%s).",
		refused, origin->agent, origin->trust, origin->row, refused, origin->policy);
}

int
request_check_name(const char *what, const char *name)
{
	return terms_check_name(what, name);
}

int
request_egress(const struct request *request, const struct policy *policy,
	       struct sandbox_plan *plan)
{
	struct policy own_row = *policy;
	struct decision decision = { .request = request, .policy = &own_row, .plan = plan };
	int status;

	own_row.sources.count = 0; /* the run brings its sources, with its marks */
	note_names(&decision);
	status = terms_decide(&decision);
	if (status == 0) {
		plan->upstream = keep(plan, policy->upstream);
		egress_add_secrets(&decision);
	}
	arena_free(&decision.arena);
	return status;
}

static int
refuse_planted(const struct sandbox_plan *plan, const struct location *location)
{
	FOR_EACH_IN(link, location->links) {
		const char *writable = writable_around(plan, link->path);

		if (writable)
			return location_refuse_link(location, link, writable);
	}
	return 0;
}

int
request_check_state(const struct sandbox_plan *plan)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = place_path(&arena, PLACE_STATE);
	struct location state = path ? location_find(&arena, path) : (struct location){ 0 };

	return refuse_planted(plan, &state);
}

int
request_open_parent(const struct sandbox_plan *plan, const char *path, const char **name)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
	struct location parent;
	int fd;

	if (same(last, "") || same(last, ".") || same(last, ".."))
		return error_set(-EISDIR, "\"%s\" names no file. End it with a file's name.", path);
	parent = find_parent(&arena, path);
	TRY(refuse_planted(plan, &parent));
	fd = parent.status;
	if (fd == 0)
		fd = fd_open(AT_FDCWD, parent.real, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	if (fd < 0)
		return error_set(fd,
				 "cannot open the directory of %s: %m. Make it, or choose another.",
				 path);
	*name = last;
	return fd;
}

int
request_find_exposed(struct arena *arena, const struct sandbox_plan *plan, struct strings *paths)
{
	return hide_find_exposed(arena, plan, paths);
}

void
request_release_home(struct sandbox_plan *plan)
{
	if (plan->home)
		home_release(TAKE(plan->home), plan->home_lock,
			     plan->kept && plan->workspace.home == PLAN_HOME_SESSION);
}

void
request_release(struct sandbox_plan *plan)
{
	request_release_home(plan);
	if (plan->image && plan->image_lock >= 0)
		image_release(plan->image, fd_take(&plan->image_lock));
}
