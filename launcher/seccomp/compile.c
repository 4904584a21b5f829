/*
 * Runs at build time: gives the tables of calls.c to libseccomp, and prints its programs as C.
 * The argument is the architecture that they are for.
 */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launcher/seccomp/calls.h"
#include "launcher/seccomp/filter.h"

#define SOCKET_TYPE_MASK 0xf

static uint32_t architecture;
static scmp_filter_ctx filter;

static void
check(int status, const char *step)
{
	if (status < 0)
		errx(1, "libseccomp cannot %s: %s", step, strerror(-status));
}

static void
begin_filter(uint32_t otherwise)
{
	filter = seccomp_init(otherwise);
	check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "begin a filter");
	check(seccomp_arch_add(filter, architecture), "compile for this architecture");
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS),
	      "kill calls of other architectures");
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "make a binary tree");
}

static void
print_filter(void)
{
	int file = memfd_create("filter", 0);
	struct sock_filter step;
	size_t count = 0;

	check(seccomp_export_bpf(filter, file), "export a filter");
	puts("{ .filter = (struct sock_filter *)(const struct sock_filter[]){");
	for (; pread(file, &step, sizeof(step), (off_t)(count * sizeof(step))) > 0; count++)
		printf("\t{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
	printf("}, .len = %zu }", count);
	close(file);
	seccomp_release(filter);
}

/* Takes the next name off a list. Returns __NR_SCMP_ERROR at its end. */
static int
next_call(const char **names)
{
	while (**names) {
		AUTO_FREE char *name = strndup(*names, strcspn(*names, " "));
		int number = seccomp_syscall_resolve_name(name);

		if (number == __NR_SCMP_ERROR)
			errx(1, "libseccomp does not know \"%s\"", name);
		*names += strlen(name);
		*names += strspn(*names, " ");
		/* A rule takes this machine's number, and libseccomp translates it. */
		if (seccomp_syscall_resolve_name_arch(architecture, name) >= 0)
			return number;
	}
	return __NR_SCMP_ERROR;
}

static void
print_allowlist(unsigned traits)
{
	begin_filter(SCMP_ACT_ERRNO(ENOSYS));
	for (const struct call_group *group = call_groups; group->names; group++) {
		bool allowed = group->refused_by != CALL_NEVER && !(group->refused_by & traits);
		uint32_t action = allowed ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(group->error);
		const char *names = group->names;

		if (!allowed && call_group_is_reported(group) && (traits & FILTER_HOST))
			action = SCMP_ACT_NOTIFY;
		for (int call; (call = next_call(&names)) != __NR_SCMP_ERROR;)
			if (allowed || group->error)
				check(seccomp_rule_add(filter, action, call, 0), "add a call");
	}
	print_filter();
}

static bool
holds(const struct call_test *test, uint32_t argument, uint32_t value)
{
	if (test->kind == TEST_ABOVE || test->kind == TEST_BELOW)
		return test->kind == TEST_ABOVE ? argument > value : argument < value;
	return (argument == value) == (test->kind == TEST_EQUALS || test->kind == TEST_TYPE);
}

/* The calls whose arguments have these bits under these masks. */
struct rule {
	uint32_t mask[6], bits[6];
};

/*
 * The kernel reads 32 bits of a number, and libseccomp compares all 64 unless it tests for equality
 * under a mask. So a refusal becomes several rules. `rule` at first matches any arguments, and is
 * split by one more bit until each test holds for all that it matches, or for none.
 */
static void /* NOLINTNEXTLINE(misc-no-recursion) */
add_rules(int call, uint32_t action, const struct call_refusal *row, struct rule rule)
{
	struct scmp_arg_cmp comparisons[COUNT_OF(rule.mask)];
	unsigned count = 0;

	FOR_EACH(test, row->tests) {
		unsigned i = test->argument;
		uint32_t mask = test->kind == TEST_ANY_BIT ? test->value
				: test->kind == TEST_TYPE  ? SOCKET_TYPE_MASK
							   : UINT32_MAX;
		uint32_t value = test->kind == TEST_ANY_BIT ? 0 : test->value;
		uint32_t least = mask & rule.bits[i], open = mask & ~rule.mask[i];

		if (test->kind >= TEST_DIFFERS)
			comparisons[count++] = SCMP_CMP(
				i, test->kind == TEST_DIFFERS ? SCMP_CMP_NE : SCMP_CMP_GT, value);
		if (test->kind >= TEST_DIFFERS || test->kind == TEST_NONE)
			continue;
		if (open && least <= value && value <= (least | open)) {
			uint32_t highest = 1U << (31 - __builtin_clz(open));

			rule.mask[i] |= highest;
			add_rules(call, action, row, rule);
			rule.bits[i] |= highest;
			add_rules(call, action, row, rule);
			return;
		}
		if (!holds(test, least, value))
			return;
	}
	for (unsigned i = 0; i < COUNT_OF(rule.mask); i++)
		if (rule.mask[i])
			comparisons[count++] =
				SCMP_CMP(i, SCMP_CMP_MASKED_EQ, rule.mask[i], rule.bits[i]);
	check(seccomp_rule_add_array(filter, action, call, count, comparisons), "add a refusal");
}

static void
add_row(const struct call_refusal *row, bool notifies)
{
	uint32_t action = notifies ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(row->error);
	const char *names = row->names;

	for (int call; (call = next_call(&names)) != __NR_SCMP_ERROR;)
		add_rules(call, action, row, (struct rule){ 0 });
}

static void
print_refusals(unsigned traits, unsigned rank)
{
	begin_filter(SCMP_ACT_ALLOW);
	for (const struct call_refusal *row = call_refusals; row->names; row++) {
		if (row->rank >= FILTER_STACK - 1)
			errx(1, "no filter takes the rank of \"%s\"", row->names);
		if (row->rank == rank && !(row->with & ~traits) && !(row->without & traits))
			add_row(row, row->reported && (traits & FILTER_HOST));
	}
	print_filter();
}

static void
print_commands_filter(unsigned traits, bool has_broker, bool watches)
{
	begin_filter(SCMP_ACT_ALLOW);
	for (const struct call_refusal *row = command_refusals; row->names; row++)
		add_row(row, has_broker && row->brokered);
	for (const struct call_refusal *row = call_refusals; row->names; row++)
		if (row->reported)
			add_row(row, has_broker);
	for (const struct call_group *group = call_groups; group->names; group++)
		if (call_group_is_reported(group) &&
		    (group->refused_by == CALL_NEVER || (group->refused_by & traits)))
			add_row(&(struct call_refusal){ .names = group->names,
							.error = group->error },
				has_broker);
	if (watches)
		add_row(&(struct call_refusal){ .names = watched_calls }, true);
	print_filter();
}

static void
print_commands_filters(const char *name, bool has_broker, bool watches)
{
	printf("const struct sock_fprog %s[] = {\n", name);
	print_commands_filter(0, has_broker, watches);
	puts(",");
	print_commands_filter(FILTER_TIGHT, has_broker, watches);
	puts("};");
}

static void
print_names(const char *names)
{
	for (int call; (call = next_call(&names)) != __NR_SCMP_ERROR;) {
		AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);

		printf("\t{ %d, \"%s\" },\n", seccomp_syscall_resolve_name_arch(architecture, name),
		       name);
	}
}

static void
print_reported(void)
{
	puts("const struct filter_call filter_reported[] = {");
	for (const struct call_group *group = call_groups; group->names; group++)
		if (call_group_is_reported(group))
			print_names(group->names);
	for (const struct call_refusal *row = call_refusals; row->names; row++)
		if (row->reported)
			print_names(row->names);
	puts("{ 0 } };");
}

int
main(int argc, char **argv)
{
	if (argc != 2 || !(architecture = seccomp_arch_resolve_name(argv[1])))
		errx(1, "name an architecture that libseccomp knows");
	/* Otherwise libseccomp offers only the actions that this machine's kernel has. */
	check(seccomp_api_set(5), "offer notifications");
	puts("#include \"launcher/seccomp/filter.h\"\n");
	puts("const struct sock_fprog filter_programs[][FILTER_STACK] = {");
	for (unsigned traits = 0; traits < FILTER_VARIANTS; traits++) {
		puts("{");
		print_allowlist(traits);
		/* Of two errors, the kernel gives that of the filter which was loaded last. */
		for (int rank = FILTER_STACK - 2; rank >= 0; rank--) {
			puts(",");
			print_refusals(traits, rank);
		}
		puts("},");
	}
	puts("};");
	print_commands_filters("filter_brokering", true, false);
	print_commands_filters("filter_watching", true, true);
	print_commands_filters("filter_refusing", false, false);
	print_reported();
	return fflush(stdout) != 0;
}
