#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/wait.h>

#include "run/job.h"

static struct sandbox_plan plan;
static struct job job;
static unsigned heard[EVENT_LIMIT + 1];

static void
hear(UNUSED void *context, const struct event *event)
{
	assert_string_equal(event->run, job.id);
	heard[event->kind]++;
}

static int
begin(UNUSED void **state)
{
	memset(heard, 0, sizeof(heard));
	plan_init(&plan);
	job_init(&job, &plan, (struct event_listener){ hear, NULL });
	return 0;
}

static int
end(UNUSED void **state)
{
	job_free(&job);
	plan_free(&plan);
	return 0;
}

static void
request(const char *host, const char *denied_as, uint64_t bytes, const char *advice)
{
	job_hear(&job, (struct event){ EVENT_REQUEST, .request = { bytes,
								   denied_as != NULL,
								   { host, denied_as, host },
								   advice } });
}

static void
each_job_has_its_own_id(UNUSED void **state)
{
	struct job other;

	job_init(&other, &plan, (struct event_listener){ 0 });
	assert_int_equal(strspn(job.id, "0123456789abcdef"), RESULT_ID_LENGTH);
	assert_string_not_equal(job.id, other.id);
}

static void
only_requests_that_went_out_are_counted(UNUSED void **state)
{
	request("a.test", NULL, 10, "");
	request("b.test", "host", 0, "");
	assert_false(job.result.egress.out_of_bytes);
	request("a.test", "bytes", 5, "");
	assert_int_equal(job.result.egress.requests, 2);
	assert_int_equal(job.result.egress.bytes, 15);
	assert_true(job.result.egress.out_of_bytes);
	assert_false(job.result.egress.out_of_requests);
	assert_int_equal(heard[EVENT_REQUEST], 3);
}

static void
a_denial_is_told_once_for_its_host_and_kind(UNUSED void **state)
{
	request("a.test", "host", 0, "");
	request("a.test", "host", 0, "");
	request("a.test", "method", 0, "");
	assert_int_equal(heard[EVENT_DENIAL], 2);
	assert_string_equal(job.result.egress.denied.items[1].kind, "method");
	for (int i = 0; i < 2 * RESULT_DENIALS_MAX; i++)
		request(arena_printf(&job.command.arena, "%d.test", i), "host", 0, "");
	assert_int_equal(job.result.egress.denied.count, RESULT_DENIALS_MAX);
	assert_int_equal(heard[EVENT_DENIAL], RESULT_DENIALS_MAX);
}

static void
each_ending_has_its_outcome_and_exit_code(UNUSED void **state)
{
	static const struct {
		enum end_cause cause;
		int status;
		enum outcome outcome;
		int exit_code, signal;
		uint32_t limits_hit;
	} cases[] = {
		{ END_BY_ITSELF, W_EXITCODE(3, 0), OUTCOME_EXITED, 3, 0, 0 },
		{ END_BY_ITSELF, SIGTERM, OUTCOME_SIGNALED, 143, SIGTERM, 0 },
		{ END_TIMEOUT, SIGKILL, OUTCOME_TIMEOUT, 124, SIGKILL, LIMIT_BIT(LIMIT_TIMEOUT) },
		{ END_MEMORY, 0, OUTCOME_MEMORY, 137, 0, LIMIT_BIT(LIMIT_MEMORY) },
		{ END_WORK_SIZE, SIGKILL, OUTCOME_DISK, 137, SIGKILL, LIMIT_BIT(LIMIT_WORK_SIZE) },
		{ END_TASKS, SIGKILL, OUTCOME_SIGNALED, 137, SIGKILL, LIMIT_BIT(LIMIT_TASKS) },
		{ END_CANCELLED, SIGKILL, OUTCOME_CANCELLED, 137, SIGKILL, 0 },
		{ END_ERROR, W_EXITCODE(126, 0), OUTCOME_ERROR, 126, 0, 0 },
	};

	FOR_EACH(each, cases) {
		job.result = (struct result){ 0 };
		job_end(&job, &(struct ending){ each->cause, each->status, .text = "no access." });
		assert_int_equal(job.result.outcome, each->outcome);
		assert_int_equal(job.result.exit_code, each->exit_code);
		assert_int_equal(job.result.signal, each->signal);
		assert_int_equal(job.result.limits_hit, each->limits_hit);
		assert_int_equal(job.result.message[0] == '\0', each->cause == END_BY_ITSELF);
	}
}

static void
each_limit_is_told_once_with_its_remedy(UNUSED void **state)
{
	const struct ending ending = { END_MEMORY, .reached = LIMIT_BIT(LIMIT_MEMORY) |
							      LIMIT_BIT(LIMIT_TASKS) };

	job_end(&job, &ending);
	assert_int_equal(heard[EVENT_LIMIT], 2);
	assert_true(starts_with(job.result.message, "stopped by the memory limit"));
	assert_non_null(strstr(job.result.message, "--memory raises it. reached the tasks limit"));

	job.result = (struct result){ 0 };
	plan.origin.agent = "coder";
	plan.origin.level = "strict";
	memcpy(plan.origin.limits, plan.limits, sizeof(plan.limits));
	job_end(&job, &ending);
	assert_non_null(strstr(job.result.message, "raise `memory` in [level strict]"));
	assert_null(strstr(job.result.message, "--memory"));
}

static void
the_first_advice_is_given_and_a_spent_budget_explains_a_timeout(UNUSED void **state)
{
	request("a.test", "requests", 0, "First.");
	request("b.test", "requests", 0, "Second.");
	job_add_advice(&job);
	assert_string_equal(job.result.message, "First.");
	job.result = (struct result){ .outcome = OUTCOME_TIMEOUT };
	job_add_advice(&job);
	assert_string_equal(job.result.message, "First. More time may not help: a.test");
}

static void
only_the_first_refusal_counts(UNUSED void **state)
{
	error_record(-EPERM, "first.");
	job_refuse(&job);
	error_record(-EPERM, "second.");
	job_refuse(&job);
	assert_string_equal(job.result.message, "first.");
	assert_int_equal(job.result.exit_code, 125);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(each_job_has_its_own_id, begin, end),
		cmocka_unit_test_setup_teardown(only_requests_that_went_out_are_counted, begin,
						end),
		cmocka_unit_test_setup_teardown(a_denial_is_told_once_for_its_host_and_kind, begin,
						end),
		cmocka_unit_test_setup_teardown(each_ending_has_its_outcome_and_exit_code, begin,
						end),
		cmocka_unit_test_setup_teardown(each_limit_is_told_once_with_its_remedy, begin,
						end),
		cmocka_unit_test_setup_teardown(
			the_first_advice_is_given_and_a_spent_budget_explains_a_timeout, begin,
			end),
		cmocka_unit_test_setup_teardown(only_the_first_refusal_counts, begin, end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
