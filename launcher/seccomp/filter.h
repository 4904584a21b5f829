/* The sandbox's system call filters. compile.c makes them from calls.c when Osabox is built. */
#pragma once

#include <linux/filter.h>

enum filter_trait {
	FILTER_TIGHT = 1 << 0,   /* rung 2 */
	FILTER_WATCHED = 1 << 1, /* no cgroup: nothing that would slip past the watch */
	FILTER_HOST = 1 << 2,    /* the kernel is the host's */
	FILTER_VARIANTS = 1 << 3,
};

/* Init's, which the command inherits. Indexed by a set of traits. */
extern const struct sock_fprog filter_programs[FILTER_VARIANTS];

/* The command gets one of these on top. The first sends init some calls that the second refuses. */
extern const struct sock_fprog filter_brokering, filter_refusing;
