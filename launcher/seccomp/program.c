#include "launcher/seccomp/program.h"

#include <err.h>
#include <linux/filter.h>
#include <stdio.h>

/* The last comes first. A jump can pass over 255, and so reaches any of these. */
static struct sock_filter code[256];
static size_t count;

static program_label
put(struct sock_filter instruction)
{
	if (count == COUNT_OF(code))
		errx(1, "the filter has grown too long for its jumps");
	code[count] = instruction;
	return count++;
}

program_label
program_return(uint32_t answer)
{
	for (program_label known = 0; known < count; known++)
		if (code[known].code == (BPF_RET | BPF_K) && code[known].k == answer)
			return known;
	return put((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, answer));
}

program_label
program_jump(uint16_t test, uint32_t value, program_label yes, program_label no)
{
	return put((struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, count - 1 - yes,
						count - 1 - no));
}

program_label
program_load(size_t offset)
{
	return put((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

program_label
program_mask(uint32_t mask)
{
	return put((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask));
}

void
program_print(void)
{
	printf("\t{ %zu, (struct sock_filter *)(const struct sock_filter[]){\n", count);
	while (count > 0) {
		const struct sock_filter *next = &code[--count];

		printf("\t\t{ %#x, %u, %u, %#x },\n", next->code, next->jt, next->jf, next->k);
	}
	printf("\t} }");
}
