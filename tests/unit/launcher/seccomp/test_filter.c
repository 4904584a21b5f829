/* The compiled filters, run by a small interpreter, against launcher/seccomp/calls.c. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "launcher/seccomp/calls.h"
#include "launcher/seccomp/filter.h"

#define LAST_CALL 1100
#define ARCHITECTURE seccomp_arch_resolve_name(CPU_FAMILY)
#define NUMBER(name) seccomp_syscall_resolve_name_arch(ARCHITECTURE, #name)
#define X32_CALL 0x40000000

static bool
holds(const struct sock_filter *jump, uint32_t value)
{
	switch (jump->code) {
	case BPF_JMP | BPF_JEQ | BPF_K:
		return value == jump->k;
	case BPF_JMP | BPF_JGT | BPF_K:
		return value > jump->k;
	case BPF_JMP | BPF_JGE | BPF_K:
		return value >= jump->k;
	default:
		assert_int_equal(jump->code, BPF_JMP | BPF_JSET | BPF_K);
		return value & jump->k;
	}
}

static uint32_t
interpret(const struct sock_fprog *program, const struct seccomp_data *call)
{
	uint32_t value = 0;

	for (size_t next = 0; next < program->len; next++) {
		const struct sock_filter *step = &program->filter[next];

		if (step->code == (BPF_RET | BPF_K))
			return step->k;
		if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
			assert_in_range(step->k, 0, sizeof(*call) - sizeof(value));
			memcpy(&value, (const char *)call + step->k, sizeof(value));
		} else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
			value &= step->k;
		} else if (step->code == (BPF_JMP | BPF_JA)) {
			next += step->k;
		} else {
			next += holds(step, value) ? step->jt : step->jf;
		}
	}
	fail_msg("call %d runs off the end of the program", call->nr);
	return 0;
}

/* The strictest action decides. Of two errors, the kernel gives the newer filter's. */
static uint32_t
interpret_stack(unsigned traits, const struct seccomp_data *call)
{
	uint32_t verdict = SECCOMP_RET_ALLOW;

	FOR_EACH(program, filter_programs[traits]) {
		uint32_t answer = interpret(program, call);
		int32_t action = (int32_t)(answer & SECCOMP_RET_ACTION_FULL);
		int32_t strictest = (int32_t)(verdict & SECCOMP_RET_ACTION_FULL);

		if (action <= strictest)
			verdict = answer;
	}
	/* Init has no listener. The command's filter then gives the error. */
	if (verdict == SECCOMP_RET_USER_NOTIF) {
		bool tight = traits & FILTER_TIGHT;

		assert_int_equal(interpret(&filter_brokering[tight], call), verdict);
		return interpret(&filter_refusing[tight], call);
	}
	return verdict;
}

/* With arguments that no refusal minds. */
static struct seccomp_data
plain_call(int number)
{
	return (struct seccomp_data){
		number, ARCHITECTURE,
		.args = { number == NUMBER(socket) || number == NUMBER(socketpair) ? AF_UNIX : 0 }
	};
}

static bool
lists(const char *names, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = names; (at = strstr(at, name)); at++)
		if ((at == names || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
			return true;
	return false;
}

/* From number to name, where the compiler goes from name to number. */
static uint32_t
answer_in_table(int number, unsigned traits)
{
	AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(ARCHITECTURE, number);

	for (const struct call_group *group = call_groups; name && group->names; group++) {
		if (!lists(group->names, name))
			continue;
		if (group->refused_by != CALL_NEVER && !(group->refused_by & traits))
			return SECCOMP_RET_ALLOW;
		return SECCOMP_RET_ERRNO | (group->error ?: ENOSYS);
	}
	return SECCOMP_RET_ERRNO | ENOSYS;
}

static void
every_call_gets_the_tables_answer(UNUSED void **state)
{
	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		size_t allowed = 0;

		for (int number = 0; number <= LAST_CALL; number++) {
			struct seccomp_data call = plain_call(number);
			uint32_t answer = interpret_stack(traits, &call);

			if (number == NUMBER(sched_setaffinity) && (traits & FILTER_WATCHED))
				assert_int_equal(answer, SECCOMP_RET_ERRNO | CALL_IGNORED);
			else if (number == NUMBER(pidfd_send_signal) && !(traits & FILTER_HOST))
				assert_int_equal(answer, SECCOMP_RET_ERRNO | ENOSYS);
			else if (answer != answer_in_table(number, traits))
				fail_msg("variant %u gives call %d %#x, not %#x", traits, number,
					 answer, answer_in_table(number, traits));
			allowed += answer == SECCOMP_RET_ALLOW;
		}
		assert_in_range(allowed, 150, 350);
	}
}

static void
another_architecture_is_killed(UNUSED void **state)
{
	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		struct seccomp_data call = plain_call(NUMBER(read));

		call.arch++;
		assert_int_equal(interpret_stack(traits, &call), SECCOMP_RET_KILL_PROCESS);
		call = plain_call(-1);
		assert_int_equal(interpret_stack(traits, &call), SECCOMP_RET_ERRNO | ENOSYS);
		if (ARCHITECTURE != SCMP_ARCH_X86_64)
			continue;
		call = plain_call(X32_CALL | NUMBER(read));
		assert_int_equal(interpret_stack(traits, &call), SECCOMP_RET_KILL_PROCESS);
	}
}

static bool
passes(const struct call_test *test, const struct seccomp_data *call)
{
	uint32_t value = (uint32_t)call->args[test->argument];

	return (const bool[]){
		[TEST_NONE] = true,
		[TEST_EQUALS] = value == test->value,
		[TEST_DIFFERS] = call->args[test->argument] != test->value,
		[TEST_ABOVE] = (value > test->value),
		[TEST_BELOW] = (value < test->value),
		[TEST_ANY_BIT] = value & test->value,
		[TEST_TYPE] = (value & 0xf) == test->value,
		[TEST_EXCEEDS] = (call->args[test->argument] > test->value),
	}[test->kind];
}

static uint32_t
answer_in_refusals(const char *name, unsigned traits, const struct seccomp_data *call)
{
	for (const struct call_refusal *row = call_refusals; row->names; row++)
		if (lists(row->names, name) && (row->with & traits) == row->with &&
		    !(row->without & traits) && passes(&row->tests[0], call) &&
		    passes(&row->tests[1], call) && passes(&row->tests[2], call))
			return SECCOMP_RET_ERRNO | row->error;
	return SECCOMP_RET_ALLOW;
}

/* A small number, a single bit or a value of the table's; often with something in the upper half.
 */
static uint64_t
some_argument(unsigned *seed)
{
	size_t rows = 1;
	uint64_t upper = (uint64_t)(rand_r(seed) % 2 * rand_r(seed)) << 32;

	while (call_refusals[rows].names)
		rows++;
	switch (rand_r(seed) % 4) {
	case 0:
		return upper | UINT32_C(1) << rand_r(seed) % 32;
	case 1:
		return upper | call_refusals[rand_r(seed) % rows].tests[0].value;
	default:
		return upper | rand_r(seed) % 20;
	}
}

static void
any_arguments_get_the_tables_answer(UNUSED void **state)
{
	unsigned seed = 1, refused = 0;

	for (int number = 0; number <= LAST_CALL; number++) {
		AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(ARCHITECTURE, number);
		bool allowed = answer_in_table(number, FILTER_VARIANTS - 1) == SECCOMP_RET_ALLOW;

		for (int round = 0; allowed && round < 2000; round++) {
			struct seccomp_data call = plain_call(number);
			uint32_t wanted;

			FOR_EACH(argument, call.args)
				*argument = some_argument(&seed);
			wanted = answer_in_refusals(name, round % FILTER_VARIANTS, &call);
			assert_int_equal(interpret_stack(round % FILTER_VARIANTS, &call), wanted);
			refused += wanted != SECCOMP_RET_ALLOW;
		}
	}
	assert_true(refused > 2000);
}

/* Written out, so that a slip in the table shows too. */
static void
known_arguments_get_known_answers(UNUSED void **state)
{
	const struct {
		int number, error;
		uint64_t args[4];
	} known[] = {
		{ NUMBER(unshare), 0, { CLONE_FILES } },
		{ NUMBER(unshare), EPERM, { CLONE_FILES | CLONE_NEWUSER } },
		{ NUMBER(ioctl), 0, { 0, TCGETS } },
		{ NUMBER(ioctl), EPERM, { 0, UINT64_C(1) << 32 | TIOCSTI } },
		{ NUMBER(openat), 0, { 0, 0, O_CREAT, 0755 } },
		{ NUMBER(openat), 0, { 0, 0, O_DIRECTORY, 04755 } },
		{ NUMBER(openat), EPERM, { 0, 0, O_TMPFILE, 02755 } },
		{ NUMBER(prlimit64), 0, { 1, RLIMIT_NOFILE, 0, 8 } },
		{ NUMBER(prlimit64), 0, { 0, RLIMIT_NOFILE, 8, 8 } },
		{ NUMBER(prlimit64), EPERM, { 1, RLIMIT_NOFILE, UINT64_C(1) << 32 } },
		{ NUMBER(prlimit64), EPERM, { UINT64_C(1) << 32 | 1, RLIMIT_NOFILE, 8 } },
		{ NUMBER(prlimit64), EPERM, { 0, RLIMIT_CORE, UINT64_C(1) << 32, 8 } },
		{ NUMBER(socket), ESOCKTNOSUPPORT, { AF_INET, SOCK_PACKET | SOCK_NONBLOCK } },
		{ NUMBER(socket), 0, { AF_UNIX, SOCK_SEQPACKET } },
		{ NUMBER(socket), ESOCKTNOSUPPORT, { AF_INET, SOCK_SEQPACKET | SOCK_CLOEXEC } },
		{ NUMBER(socket), EPROTONOSUPPORT, { AF_INET, SOCK_STREAM, IPPROTO_SCTP } },
		{ NUMBER(socket), EAFNOSUPPORT, { AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER } },
	};

	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		FOR_EACH(row, known) {
			struct seccomp_data call = plain_call(row->number);

			memcpy(call.args, row->args, sizeof(row->args));
			assert_int_equal(interpret_stack(traits, &call),
					 row->error ? SECCOMP_RET_ERRNO | row->error
						    : SECCOMP_RET_ALLOW);
		}
		for (int family = AF_UNIX; family <= AF_MAX; family++) {
			struct seccomp_data call = plain_call(NUMBER(socket));

			call.args[0] = family;
			assert_int_equal(interpret_stack(traits, &call) == SECCOMP_RET_ALLOW,
					 family == AF_UNIX || family == AF_INET ||
						 family == AF_INET6 || family == AF_NETLINK);
		}
	}
}

static void
the_commands_filters_differ_only_in_what_is_brokered(UNUSED void **state)
{
	const struct {
		int number;
		uint32_t brokering, refusing;
		uint64_t args[3];
	} known[] = {
		{ NUMBER(openat2), SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ERRNO | ENOSYS, { 0 } },
		{ NUMBER(fchmod), SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ERRNO | EPERM, { 0, 02755 } },
		{ NUMBER(fchmodat),
		  SECCOMP_RET_USER_NOTIF,
		  SECCOMP_RET_ERRNO | EPERM,
		  { 0, 0, 02000 } },
		{ NUMBER(fchmodat), SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW, { 0, 02755, 01777 } },
		{ NUMBER(seccomp),
		  SECCOMP_RET_ALLOW,
		  SECCOMP_RET_ALLOW,
		  { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC } },
		{ NUMBER(seccomp),
		  SECCOMP_RET_ERRNO | EBUSY,
		  SECCOMP_RET_ERRNO | EBUSY,
		  { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER } },
	};

	FOR_EACH(row, known) {
		struct seccomp_data call = plain_call(row->number);

		memcpy(call.args, row->args, sizeof(row->args));
		assert_int_equal(interpret(&filter_brokering[0], &call), row->brokering);
		assert_int_equal(interpret(&filter_refusing[0], &call), row->refusing);
	}
}

static bool
is_reported(int number)
{
	for (const struct filter_call *call = filter_reported; call->name; call++)
		if (call->number == number)
			return true;
	return false;
}

/* Init refuses what is reported, and lets what is watched go on. */
static void
only_refused_calls_are_reported_and_only_allowed_ones_watched(UNUSED void **state)
{
	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		for (int number = 0; number <= LAST_CALL; number++) {
			AUTO_FREE char *name =
				seccomp_syscall_resolve_num_arch(ARCHITECTURE, number);
			struct seccomp_data call = plain_call(number);
			bool tight = traits & FILTER_TIGHT,
			     watched = name && lists(watched_calls, name);
			bool allowed = answer_in_table(number, traits) == SECCOMP_RET_ALLOW;
			uint32_t answer = interpret(&filter_brokering[tight], &call);

			if (number == NUMBER(openat2))
				continue;
			assert_int_equal(answer, is_reported(number) && !allowed
							 ? SECCOMP_RET_USER_NOTIF
							 : SECCOMP_RET_ALLOW);
			assert_int_equal(interpret(&filter_refusing[tight], &call),
					 answer == SECCOMP_RET_ALLOW ? answer
								     : SECCOMP_RET_ERRNO | EPERM);
			assert_int_equal(interpret(&filter_watching[tight], &call),
					 watched ? SECCOMP_RET_USER_NOTIF : answer);
			assert_true(!watched || (allowed && !is_reported(number)));
		}
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_call_gets_the_tables_answer),
		cmocka_unit_test(another_architecture_is_killed),
		cmocka_unit_test(any_arguments_get_the_tables_answer),
		cmocka_unit_test(known_arguments_get_known_answers),
		cmocka_unit_test(only_refused_calls_are_reported_and_only_allowed_ones_watched),
		cmocka_unit_test(the_commands_filters_differ_only_in_what_is_brokered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
