#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/registry.h"
#include "run/run.h"

/* A sandbox that does as the test says, and notes each call by a letter. */
static struct {
	struct sandbox sandbox;
	int complete_status, exec_status;
	enum sandbox_state state;
	char calls[16];
} fake;

static struct run run;
static unsigned stops;

static int
note(char call, int status)
{
	fake.calls[strlen(fake.calls)] = call;
	return status < 0 ? error_set(status, "refused.") : 0;
}

static int
complete(UNUSED struct sandbox *sandbox, const struct sandbox_plan *plan, UNUSED const char *roots)
{
	assert_ptr_equal(plan, &run.plan);
	return note('c', fake.complete_status);
}

static int
exec(UNUSED struct sandbox *sandbox, const struct command_plan *command,
     UNUSED const struct inherited *inherited)
{
	assert_ptr_equal(command, &run.job.command);
	return note('e', fake.exec_status);
}

static enum sandbox_state
step(UNUSED struct sandbox *sandbox)
{
	note('s', 0);
	return fake.state;
}

static void
control(struct sandbox *sandbox, enum request_type type, UNUSED uint32_t signal)
{
	assert_int_equal(type, REQUEST_CANCEL);
	note('k', 0);
	sandbox->ending = (struct ending){ END_CANCELLED, .status = SIGKILL };
	fake.state = SANDBOX_ENDED;
}

static void
destroy(UNUSED struct sandbox *sandbox)
{
	note('d', 0);
}

static void
hear(UNUSED void *context, const struct event *event)
{
	stops += event->kind == EVENT_STOPPED;
}

static int
begin(UNUSED void **state)
{
	static const struct sandbox_methods methods = { .complete = complete,
							.exec = exec,
							.step = step,
							.control = control,
							.destroy = destroy };

	memset(&fake, 0, sizeof(fake));
	stops = 0;
	sandbox_init(&fake.sandbox, &methods);
	run_init(&run, (struct event_listener){ hear, NULL });
	return 0;
}

static int
end(UNUSED void **state)
{
	run_free(&run);
	return 0;
}

static int
start(void)
{
	TRY(run_create(&run, SANDBOX_DEFAULTS, &fake.sandbox));
	return run_exec(&run, NULL);
}

static void
a_run_goes_through_its_steps_and_its_result_outlasts_the_sandbox(UNUSED void **state)
{
	fake.sandbox.enforcement.enforced_by = ENFORCER_CGROUP2;
	fake.sandbox.ending = (struct ending){ .status = W_EXITCODE(7, 0), .wall_ms = 12 };
	assert_int_equal(start(), 0);
	assert_true(run_poll(&run, NULL, 0, 0));
	fake.state = SANDBOX_ENDED;
	assert_false(run_poll(&run, NULL, 0, 0));
	run_finish(&run);
	assert_string_equal(fake.calls, "cess");
	run_destroy(&run);
	run_destroy(&run);
	assert_string_equal(fake.calls, "cessd");
	assert_int_equal(run.job.result.exit_code, 7);
	assert_int_equal(run.job.result.wall_ms, 12);
	assert_int_equal(run.job.result.enforced_by, ENFORCER_CGROUP2);
}

static void
assert_refused_after(const char *calls)
{
	assert_int_equal(start(), -EPERM);
	run_finish(&run);
	run_destroy(&run);
	assert_string_equal(fake.calls, calls);
	assert_int_equal(run.job.result.exit_code, 125);
	assert_string_equal(run.job.result.message, "refused.");
}

static void
a_spare_that_fails_is_a_refusal(UNUSED void **state)
{
	fake.complete_status = -EPERM;
	assert_refused_after("cd");
}

static void
an_exec_that_fails_is_a_refusal(UNUSED void **state)
{
	fake.exec_status = -EPERM;
	assert_refused_after("ced");
}

static void
a_stop_is_told_and_the_run_goes_on(UNUSED void **state)
{
	assert_int_equal(start(), 0);
	fake.state = SANDBOX_STOPPED;
	assert_true(run_poll(&run, NULL, 0, 0));
	assert_int_equal(stops, 1);
}

static void
the_front_end_hears_of_its_own_descriptors(UNUSED void **state)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	struct pollfd waits[2];

	assert_int_equal(channel_pair(&ours, &theirs), 0);
	assert_int_equal(write(theirs, "x", 1), 1);
	waits[0] = (struct pollfd){ theirs, POLLIN, POLLIN };
	waits[1] = (struct pollfd){ ours, POLLIN, 0 };
	assert_int_equal(start(), 0);
	assert_true(run_poll(&run, waits, 2, CLOCK_NEVER));
	assert_int_equal(waits[0].revents, 0);
	assert_int_equal(waits[1].revents, POLLIN);
}

static void
a_run_that_is_not_logged_is_not_listed(UNUSED void **state)
{
	assert_int_equal(start(), 0);
	assert_int_equal(registry_call(run.job.id, REGISTRY_DESCRIBE), -ECONNREFUSED);
}

static void
a_silent_caller_holds_nothing_up_and_a_killer_cancels(UNUSED void **state)
{
	AUTO_CLOSE int silent = -1, killer = -1;

	run.audit.file = open("/dev/null", O_WRONLY | O_CLOEXEC);
	assert_int_equal(start(), 0);
	fd_close(&run.audit.file);
	silent = registry_call(run.job.id, REGISTRY_DESCRIBE);
	assert_true(silent >= 0 && run_poll(&run, NULL, 0, 0));
	assert_true(fd_await(silent, POLLIN, 0));
	killer = registry_call(run.job.id, REGISTRY_KILL);
	assert_true(killer >= 0 && !run_poll(&run, NULL, 0, 0));
	assert_string_equal(fake.calls, "cesks");
	assert_int_equal(run.job.result.outcome, OUTCOME_CANCELLED);
	run_destroy(&run);
	assert_int_equal(registry_call(run.job.id, REGISTRY_KILL), -ECONNREFUSED);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			a_run_goes_through_its_steps_and_its_result_outlasts_the_sandbox, begin,
			end),
		cmocka_unit_test_setup_teardown(a_spare_that_fails_is_a_refusal, begin, end),
		cmocka_unit_test_setup_teardown(an_exec_that_fails_is_a_refusal, begin, end),
		cmocka_unit_test_setup_teardown(a_stop_is_told_and_the_run_goes_on, begin, end),
		cmocka_unit_test_setup_teardown(the_front_end_hears_of_its_own_descriptors, begin,
						end),
		cmocka_unit_test_setup_teardown(a_run_that_is_not_logged_is_not_listed, begin, end),
		cmocka_unit_test_setup_teardown(
			a_silent_caller_holds_nothing_up_and_a_killer_cancels, begin, end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
