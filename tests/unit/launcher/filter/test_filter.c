/* The compiled filters, run by a small interpreter, against the table in launcher/filter/calls.c.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "launcher/filter/calls.h"
#include "launcher/filter/filter.h"

#define LAST_CALL 1100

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

/* With arguments that no refusal minds. */
static struct seccomp_data
plain_call(int number)
{
	return (struct seccomp_data){ number, seccomp_arch_native(), .args = { AF_UNIX } };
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
	AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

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
			uint32_t answer = interpret(&filter_programs[traits], &call);

			if (answer != answer_in_table(number, traits))
				fail_msg("variant %u gives call %d %#x, not %#x", traits, number,
					 answer, answer_in_table(number, traits));
			allowed += answer == SECCOMP_RET_ALLOW;
		}
		assert_in_range(allowed, 150, 350);
	}
}

static void
arguments_and_architecture_come_before_the_allowlist(UNUSED void **state)
{
	FOR_EACH(program, filter_programs) {
		struct seccomp_data call = plain_call(SCMP_SYS(socket));

		assert_int_equal(interpret(program, &call), SECCOMP_RET_ALLOW);
		call.args[0] = AF_VSOCK;
		assert_int_equal(interpret(program, &call), SECCOMP_RET_ERRNO | EAFNOSUPPORT);
		call.arch++;
		assert_int_equal(interpret(program, &call), SECCOMP_RET_KILL_PROCESS);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_call_gets_the_tables_answer),
		cmocka_unit_test(arguments_and_architecture_come_before_the_allowlist),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
