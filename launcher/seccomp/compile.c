/*
 * Runs at build time: compiles calls.c, and prints the programs as C. The kernel translates a
 * filter at each start, in a time that grows with its length. So each is one search tree over
 * ranges of call numbers, whose leaves are answers, or a call's refusals.
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>

#include "launcher/seccomp/calls.h"
#include "launcher/seccomp/filter.h"
#include "launcher/seccomp/program.h"

#define CALLS 1024 /* the last one's answer is that of all above it */
#define SOCKET_TYPE_MASK 0xf
#define X32_CALL 0x40000000

/* Of the refusals, those that each call has; and of the calls, where each goes. */
static uint64_t refusals_of[CALLS];
static program_label leaves[CALLS];

/* Takes the next name off a list. Returns -1 at its end. */
static int
next_call(const char **names)
{
	while (**names) {
		AUTO_FREE char *name = strndup(*names, strcspn(*names, " "));
		int number = seccomp_syscall_resolve_name(name);

		if (number == __NR_SCMP_ERROR)
			errx(1, "libseccomp does not know \"%s\"", name);
		if (number >= CALLS - 1)
			errx(1, "the number of %s is too high", name);
		*names += strlen(name);
		*names += strspn(*names, " ");
		if (number >= 0) /* or else this architecture lacks it */
			return number;
	}
	return -1;
}

static void
index_refusals(const struct call_refusal *table, unsigned traits)
{
	memset(refusals_of, 0, sizeof(refusals_of));
	for (unsigned row = 0; table[row].names; row++) {
		const char *names = table[row].names;

		if (row == 64)
			errx(1, "there are too many refusals");
		if ((table[row].with & ~traits) || (table[row].without & traits))
			continue;
		for (int number; (number = next_call(&names)) >= 0;)
			refusals_of[number] |= UINT64_C(1) << row;
	}
}

static program_label
put_load(unsigned argument, bool upper_half)
{
	return program_load(offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t) +
			    (upper_half == (BYTE_ORDER == LITTLE_ENDIAN) ? sizeof(uint32_t) : 0));
}

/* The kernel reads these numbers as 32 bits, so the upper half must not count here either. */
static program_label
put_test(const struct call_test *test, program_label yes, program_label no)
{
	switch (test->kind) {
	case TEST_NONE:
		return yes;
	case TEST_EQUALS:
		program_jump(BPF_JEQ, test->value, yes, no);
		break;
	case TEST_DIFFERS:
		program_jump(BPF_JEQ, test->value, no, yes);
		break;
	case TEST_ABOVE:
		program_jump(BPF_JGT, test->value, yes, no);
		break;
	case TEST_BELOW:
		program_jump(BPF_JGE, test->value, no, yes);
		break;
	case TEST_ANY_BIT:
		program_jump(BPF_JSET, test->value, yes, no);
		break;
	case TEST_TYPE:
		program_jump(BPF_JEQ, test->value, yes, no);
		program_mask(SOCKET_TYPE_MASK);
		break;
	case TEST_NOT_NULL:
		program_jump(BPF_JEQ, 0, no, yes);
		program_jump(BPF_JEQ, 0, put_load(test->argument, true), yes);
		break;
	}
	return put_load(test->argument, false);
}

static program_label
put_refusals(const struct call_refusal *table, uint64_t rows, bool has_broker)
{
	program_label next = program_return(SECCOMP_RET_ALLOW);

	for (int row = 63; row >= 0; row--) {
		if (rows >> row & 1) {
			const struct call_refusal *refusal = &table[row];
			program_label refuse =
				program_return(has_broker && refusal->brokered
						       ? SECCOMP_RET_USER_NOTIF
						       : SECCOMP_RET_ERRNO | refusal->error);

			for (int i = COUNT_OF(refusal->tests) - 1; i >= 0; i--)
				refuse = put_test(&refusal->tests[i], refuse, next);
			next = refuse;
		}
	}
	return next;
}

static void
put_inits_leaves(unsigned traits)
{
	index_refusals(call_refusals, traits);
	FOR_EACH(leaf, leaves)
		*leaf = program_return(SECCOMP_RET_ERRNO | ENOSYS);
	for (const struct call_group *group = call_groups; group->names; group++) {
		bool allowed = group->refused_by != CALL_NEVER && !(group->refused_by & traits);
		const char *names = group->names;

		for (int number; (number = next_call(&names)) >= 0;)
			leaves[number] =
				allowed ? put_refusals(call_refusals, refusals_of[number], false)
					: program_return(SECCOMP_RET_ERRNO |
							 (group->error ?: ENOSYS));
	}
}

static void
put_commands_leaves(bool has_broker)
{
	index_refusals(command_refusals, 0);
	for (int number = 0; number < CALLS; number++)
		leaves[number] = put_refusals(command_refusals, refusals_of[number], has_broker);
}

/* Tells apart the `count` ranges that begin at these numbers. */
static program_label
put_tree(const uint32_t *firsts, size_t count) /* NOLINT(misc-no-recursion) */
{
	size_t lower = count / 2;
	program_label above, below;

	if (count == 1)
		return leaves[*firsts];
	above = put_tree(firsts + lower, count - lower);
	below = put_tree(firsts, lower);
	return program_jump(BPF_JGE, firsts[lower], above, below);
}

/* Of the leaves that have been put. */
static void
print_filter(void)
{
	program_label foreign = program_return(SECCOMP_RET_KILL_PROCESS), tree;
	uint32_t firsts[CALLS];
	size_t count = 0;

	for (uint32_t number = 0; number < CALLS; number++)
		if (number == 0 || leaves[number] != leaves[number - 1])
			firsts[count++] = number;
	tree = put_tree(firsts, count);
	/* x32 goes under the same name. A tracer skips a call by giving it the number -1. */
	if (seccomp_arch_native() == SCMP_ARCH_X86_64)
		program_jump(BPF_JGE, X32_CALL, program_jump(BPF_JEQ, UINT32_MAX, tree, foreign),
			     tree);
	program_jump(BPF_JEQ, seccomp_arch_native(),
		     program_load(offsetof(struct seccomp_data, nr)), foreign);
	program_load(offsetof(struct seccomp_data, arch));
	program_print();
}

int
main(void)
{
	puts("#include \"launcher/seccomp/filter.h\"\n");
	puts("const struct sock_fprog filter_programs[] = {");
	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		put_inits_leaves(traits);
		print_filter();
		puts(",");
	}
	puts("}, filter_brokering =");
	put_commands_leaves(true);
	print_filter();
	puts(", filter_refusing =");
	put_commands_leaves(false);
	print_filter();
	puts(";");
	return fflush(stdout) != 0;
}
