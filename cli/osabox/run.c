/* osabox run, fetch and explain: request, plan, engine, result. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/osabox/commands.h"
#include "cli/osabox/explain.h"
#include "cli/osabox/invocation.h"
#include "cli/osabox/result_file.h"
#include "netproxy/door/door.h"
#include "plan/audit/audit.h"

/* Notes the first refusal only: a later one is usually its consequence. */
static void
note(int status, struct result *result)
{
	if (status < 0 && !result->message[0])
		result_fail(result);
}

/* Everything that can refuse a run. A refusal too is logged and written to --result. */
static void
prepare(struct invocation *invocation, int argc, char **argv, struct plan *plan,
	struct audit *audit, struct result_file *file, struct result *result)
{
	int status = invocation_parse(invocation, argc, argv);

	note(status, result);
	if (status == 0) {
		launcher_expect(invocation->via);
		note(invocation_plan(invocation, plan), result);
		note(request_check_state(plan) ?: audit_open(audit), result);
	}
	if (invocation->result)
		note(result_file_open(file, plan, invocation->result), result);
}

static void
tell_denial(UNUSED void *context, json_t *event, bool news)
{
	if (news)
		say("%s", json_string_value(json_object_get(event, "message"))
				  ?: "a request was denied.");
}

static int
begin_door(void *door, int *listeners)
{
	return door_begin(door, listeners);
}

static void
step_door(void *door)
{
	door_step(door);
}

/* Only a file is sure to take a line at once, and a wait would hold the watch up. */
static bool
can_tell_at_once(void)
{
	struct stat status;

	return fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

static struct run *
launch(struct plan *plan, enum launcher_via via, int closed, struct door **door,
       struct result *result)
{
	const struct door_owner owner = { .request = can_tell_at_once() ? tell_denial : NULL };
	struct run *run;

	if (plan->listen && door_create(plan, &owner, door) < 0) {
		result_fail(result);
		return NULL;
	}
	run = launcher_run(plan, via, closed,
			   &(struct launcher_companion){ begin_door, step_door, *door }, result);
	if (*door)
		door_finish(*door, result);
	return run;
}

static void
store(struct audit *audit, struct result_file *file, const struct plan *plan, struct result *result)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (audit->file >= 0 && audit_run(audit, plan, result) < 0)
		result_say(result, "%s", error_text());
	if (file->stream < 0 && result_file_write(file, plan, result) < 0) {
		result_say(result, "%s", error_text());
		result->exit_code = EXIT_REFUSED;
	}
}

/* This comes last, since nobody may be reading. */
static void
report(struct result_file *file, const struct plan *plan, struct result *result)
{
	launcher_wind_up(result->exit_code);
	if (result->egress && !can_tell_at_once())
		FOR_EACH_IN(denial, result->egress->denied)
			say("%s", denial->reason);
	if (result->message[0])
		say("%s", result->message);
	if (file->stream >= 0 && result_file_write(file, plan, result) < 0) {
		say("%s", error_text());
		result->exit_code = EXIT_REFUSED;
	}
}

int
run_command(int argc, char **argv, int closed)
{
	struct invocation invocation = { 0 };
	struct audit audit = { -1, -1 };
	struct result_file file = RESULT_FILE_NONE;
	struct result result = { 0 };
	struct door *door = NULL;
	struct run *run = NULL;
	struct plan plan;

	plan_init(&plan);
	prepare(&invocation, argc, argv, &plan, &audit, &file, &result);
	if (!result.message[0])
		run = launch(&plan, invocation.via, closed, &door, &result);
	store(&audit, &file, &plan, &result);
	audit_close(&audit);
	launcher_release(run);
	report(&file, &plan, &result);
	door_free(door);
	request_release(&plan);
	plan_free(&plan);
	invocation_free(&invocation);
	return result.exit_code;
}

static int
explain(struct invocation *invocation, int argc, char **argv, struct plan *plan)
{
	struct launcher_offer offer;

	TRY(invocation_parse(invocation, argc, argv));
	TRY(invocation_plan(invocation, plan));
	TRY(launcher_probe(plan, invocation->via, &offer));
	TRY(explain_print(plan, &offer, invocation->json));
	if (fflush(stdout) != 0)
		return error_set(-errno, "cannot write to standard output: %m.");
	return 0;
}

int
explain_command(int argc, char **argv, UNUSED int closed)
{
	struct invocation invocation = { 0 };
	struct plan plan;
	int status;

	plan_init(&plan);
	status = explain(&invocation, argc, argv, &plan);
	if (status < 0)
		say("%s", error_text());
	request_release(&plan);
	plan_free(&plan);
	invocation_free(&invocation);
	return status < 0 ? EXIT_REFUSED : EXIT_SUCCESS;
}
