#include "cli/osabox/run.h"

#include <stdio.h>

#include "cli/osabox/explain.h"
#include "cli/osabox/invocation.h"
#include "launcher/create.h"

static int
decide(const struct invocation *invocation, struct run *run)
{
	struct policy policy;
	int status;

	TRY(policy_load(invocation->policy, &policy));
	status = run_decide(run, &invocation->request, &policy);
	policy_free(&policy);
	return status;
}

/* A refusal too is written to --result and, unless the options were at fault, to the log. */
static void
prepare(struct invocation *invocation, int argc, char **argv, struct run *run,
	struct result_file *file)
{
	enum invocation_form form = same(argv[0], "run") ? INVOCATION_RUN : INVOCATION_FETCH;

	if (invocation_parse(invocation, form, argc, argv) < 0) {
		job_refuse(&run->job);
	} else {
		sandbox_expect(invocation->via);
		if (decide(invocation, run) < 0)
			job_refuse(&run->job);
		run_open_log(run);
	}
	if (invocation->request.result &&
	    result_file_open(file, &run->plan, invocation->request.result) < 0)
		job_refuse(&run->job);
}

static void
launch(struct foreground *foreground, enum launcher_via via)
{
	struct sandbox_options options = foreground_options(foreground);

	options.via = via;
	if (run_create(&foreground->run, options, NULL) == 0)
		foreground_exec(foreground);
}

/* What is stored comes before what is said, since nobody may be reading. */
void
run_report(struct foreground *foreground, struct result_file *file)
{
	struct run *run = &foreground->run;
	struct result *result = &run->job.result;

	run_finish(run);
	if (file->stream < 0 && result_file_write(file, &run->plan, result) < 0) {
		result_say(result, "%s", error_text());
		result->exit_code = EXIT_REFUSED;
	}
	if (!foreground->in_session)
		run_destroy(run);
	foreground_report(foreground);
	if (result_file_write(file, &run->plan, result) < 0) {
		say("%s", error_text());
		result->exit_code = EXIT_REFUSED;
	}
}

int
run_command(int argc, char **argv, int closed)
{
	struct invocation invocation = { 0 };
	struct result_file file = RESULT_FILE_NONE;
	struct foreground foreground;
	struct run *run = &foreground.run;
	struct result *result = &run->job.result;

	foreground_init(&foreground, closed);
	prepare(&invocation, argc, argv, run, &file);
	foreground.inherited.quiet = invocation.quiet;
	if (foreground_catch_signals(&foreground) < 0)
		job_refuse(&run->job);
	FOR_EACH_IN(warning, run->plan.origin.warnings)
		if (!invocation.quiet)
			say("warning: %s", *warning);
	if (!result->message[0])
		launch(&foreground, invocation.via);

	run_report(&foreground, &file);
	run_free(run);
	invocation_free(&invocation);
	return result->exit_code;
}

static int
explain(struct invocation *invocation, int argc, char **argv, struct run *run)
{
	struct enforcement enforcement;

	TRY(invocation_parse(invocation, INVOCATION_EXPLAIN, argc, argv));
	TRY(decide(invocation, run));
	TRY(run_probe(run, invocation->via, &enforcement));
	explain_print(&run->job, &enforcement, invocation->json);
	if (fflush(stdout) != 0 || ferror(stdout))
		return error_set(-errno, "cannot write to standard output: %m.");
	return 0;
}

int
explain_command(int argc, char **argv, UNUSED int closed)
{
	struct invocation invocation = { 0 };
	struct run run;
	int status;

	run_init(&run, (struct event_listener){ 0 });
	status = explain(&invocation, argc, argv, &run);
	if (status < 0)
		say("%s", error_text());
	run_free(&run);
	invocation_free(&invocation);
	return status < 0 ? EXIT_REFUSED : EXIT_SUCCESS;
}
