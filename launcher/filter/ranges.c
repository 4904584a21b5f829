/*
 * The kernel compiles a filter at each start, in a time that grows with its length. libseccomp
 * tests each of 300 calls by itself, though most have a neighbour with the same answer.
 */
#include "launcher/filter/ranges.h"

#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>

#define RANGES_MAX 200 /* so that no jump is beyond the 255 that one can be */

static struct {
	uint32_t first;
	size_t answer; /* an index of `returns` */
} ranges[RANGES_MAX];
static uint32_t returns[8];
static size_t range_count, return_count;

static void
print(struct sock_filter code)
{
	printf("\t\t{ %#x, %u, %u, %#x },\n", code.code, code.jt, code.jf, code.k);
}

static size_t
index_of(uint32_t answer)
{
	size_t index = 0;

	while (index < return_count && returns[index] != answer)
		index++;
	if (index == COUNT_OF(returns))
		errx(1, "the allowlist has too many different answers");
	returns[index] = answer;
	return_count = MAX(return_count, index + 1);
	return index;
}

/*
 * Tells `count` ranges apart with `count - 1` tests: this one, those of the lower half, and those
 * of the upper. `after` more follow, and then the returns.
 */
static void
print_tests(size_t first, size_t count, size_t after) /* NOLINT(misc-no-recursion) */
{
	size_t lower = count / 2, upper = count - lower, to_returns = count - 2 + after;

	if (count < 2)
		return;
	print((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ranges[first + lower].first,
					   upper > 1 ? lower - 1
						     : to_returns + ranges[first + lower].answer,
					   lower > 1 ? 0 : to_returns + ranges[first].answer));
	print_tests(first, lower, upper - 1 + after);
	print_tests(first + lower, upper, after);
}

size_t
ranges_print(const uint32_t answers[RANGES_CALLS])
{
	range_count = return_count = 0;
	for (uint32_t call = 0; call < RANGES_CALLS; call++) {
		if (call > 0 && answers[call] == answers[call - 1])
			continue;
		if (range_count == RANGES_MAX)
			errx(1, "the allowlist has too many ranges");
		ranges[range_count].first = call;
		ranges[range_count++].answer = index_of(answers[call]);
	}
	print((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
					   offsetof(struct seccomp_data, nr)));
	print_tests(0, range_count, 0);
	for (size_t i = 0; i < return_count; i++)
		print((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, returns[i]));
	return range_count + return_count;
}
