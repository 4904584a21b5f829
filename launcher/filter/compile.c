/*
 * Runs at build time: compiles calls.c, and prints the programs as C.
 *
 * Each filter is two programs, joined by turning the first one's "allow" into a jump to the second.
 * libseccomp makes the first, which checks the architecture and refuses calls for their arguments.
 * The second is the allowlist (ranges.c).
 */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launcher/filter/calls.h"
#include "launcher/filter/filter.h"
#include "launcher/filter/ranges.h"

#define BINARY_TREE 2
#define SOCKET_TYPE_MASK 0xf

struct comparisons {
	struct scmp_arg_cmp items[32];
	size_t count;
};

static scmp_filter_ctx
begin(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	/* Setting the level by hand keeps the build machine's kernel out of the result. */
	if (!filter || seccomp_api_set(3) < 0 ||
	    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
	    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0)
		errx(1, "cannot set up libseccomp; version 2.5 is needed");
	return filter;
}

/* Negative if this architecture lacks the call. */
static int
number_of(const char *name)
{
	int number = seccomp_syscall_resolve_name(name);

	if (number == __NR_SCMP_ERROR)
		errx(1, "libseccomp does not know %s", name);
	if (number >= RANGES_CALLS - 1)
		errx(1, "the number of %s is too high", name);
	return number;
}

static void
add_rules(scmp_filter_ctx filter, uint32_t action, const char *names, unsigned count,
	  const struct scmp_arg_cmp *comparisons)
{
	AUTO_FREE char *copy = strdup(names);
	char *rest = copy, *name;

	while ((name = strsep(&rest, " "))) {
		int number = number_of(name);

		if (number >= 0 &&
		    seccomp_rule_add_array(filter, action, number, count, comparisons) < 0)
			errx(1, "cannot add a rule for %s", name);
	}
}

/*
 * The comparisons of which any one makes the test hold. The kernel reads these arguments as
 * 32 bits, so what a caller puts in the upper half must not get it past a refusal.
 */
static struct comparisons
spell_out(const struct call_test *test)
{
	struct comparisons any = { .count = 1 };

	if (test->kind == TEST_EQUALS)
		any.items[0] =
			SCMP_CMP(test->argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, test->value);
	if (test->kind == TEST_TYPE)
		any.items[0] =
			SCMP_CMP(test->argument, SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, test->value);
	if (test->kind == TEST_DIFFERS || test->kind == TEST_ABOVE)
		any.items[0] =
			SCMP_CMP(test->argument,
				 test->kind == TEST_ABOVE ? SCMP_CMP_GT : SCMP_CMP_NE, test->value);
	if (test->kind == TEST_ANY_BIT) {
		any.count = 0;
		for (uint32_t bit = 1; bit; bit <<= 1)
			if (test->value & bit)
				any.items[any.count++] =
					SCMP_CMP(test->argument, SCMP_CMP_MASKED_EQ, bit, bit);
	}
	return any;
}

static scmp_filter_ctx
compile_refusals(void)
{
	scmp_filter_ctx filter = begin();

	for (const struct call_refusal *refusal = call_refusals; refusal->names; refusal++) {
		struct comparisons firsts = spell_out(&refusal->tests[0]);
		struct comparisons seconds = spell_out(&refusal->tests[1]);

		for (size_t i = 0; i < firsts.count * seconds.count; i++)
			add_rules(filter, SCMP_ACT_ERRNO(refusal->error), refusal->names,
				  refusal->tests[1].kind == TEST_NONE ? 1 : 2,
				  (struct scmp_arg_cmp[]){ firsts.items[i % firsts.count],
							   seconds.items[i / firsts.count] });
	}
	return filter;
}

static size_t
print_allowlist(unsigned traits)
{
	uint32_t answers[RANGES_CALLS];

	FOR_EACH(answer, answers)
		*answer = SCMP_ACT_ERRNO(ENOSYS);
	for (const struct call_group *group = call_groups; group->names; group++) {
		bool allowed = group->refused_by != CALL_NEVER && !(group->refused_by & traits);
		AUTO_FREE char *copy = strdup(group->names);
		char *rest = copy;

		for (const char *name; (name = strsep(&rest, " "));)
			if (number_of(name) >= 0)
				answers[number_of(name)] =
					allowed ? SCMP_ACT_ALLOW
						: SCMP_ACT_ERRNO(group->error ?: ENOSYS);
	}
	return ranges_print(answers);
}

static size_t
print_program(scmp_filter_ctx filter)
{
	static struct sock_filter code[BPF_MAXINSNS];
	int fd = memfd_create("filter", MFD_CLOEXEC);
	ssize_t bytes = fd < 0 || seccomp_export_bpf(filter, fd) < 0
				? -1
				: pread(fd, code, sizeof(code), 0);
	size_t count = bytes / sizeof(code[0]);

	if (bytes <= 0 || count == BPF_MAXINSNS)
		errx(1, "cannot export the filter");
	for (size_t i = 0; i < count; i++) {
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SCMP_ACT_ALLOW)
			code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, count - i - 1);
		printf("\t\t{ %#x, %u, %u, %#x },\n", code[i].code, code[i].jt, code[i].jf,
		       code[i].k);
	}
	close(fd);
	seccomp_release(filter);
	return count;
}

int
main(void)
{
	puts("#include \"launcher/filter/filter.h\"\n\nconst struct sock_fprog filter_programs[] = "
	     "{");
	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		size_t count;

		puts("\t{ .filter = (struct sock_filter *)(const struct sock_filter[]){");
		count = print_program(compile_refusals());
		count += print_allowlist(traits);
		printf("\t}, .len = %zu },\n", count);
	}
	puts("};");
	return fflush(stdout) != 0;
}
