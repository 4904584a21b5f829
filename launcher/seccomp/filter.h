/* The sandbox's system call filters. compile.c makes them from calls.c when Osabox is built. */
#pragma once

#include <linux/filter.h>

enum filter_trait {
	FILTER_TIGHT = 1 << 0,   /* rung 2 */
	FILTER_WATCHED = 1 << 1, /* no cgroup: nothing that would slip past the watch */
	FILTER_HOST = 1 << 2,    /* the kernel is the host's */
	FILTER_VARIANTS = 1 << 3,
};

/*
 * Init's, which the command inherits: for each set of traits, a stack to load in order. In one
 * filter libseccomp can neither allow a call except for some arguments, nor order its refusals. So
 * the first is the allowlist, and each of the others has the refusals of one rank.
 */
#define FILTER_STACK 5
extern const struct sock_fprog filter_programs[FILTER_VARIANTS][FILTER_STACK];

/*
 * The command gets one of these on top, by whether init's is FILTER_TIGHT. The first sends init
 * some calls that the last refuses, and the second adds those that --why watches.
 */
extern const struct sock_fprog filter_brokering[2], filter_watching[2], filter_refusing[2];

/*
 * The refused calls that init hears of, for the hints; the last has no name. The kernel ranks an
 * error over a notification, so init's own filter refuses these with a notification that has no
 * listener, which gives ENOSYS. The command's filter is newer, and so it answers for the command.
 */
extern const struct filter_call {
	int number;
	const char *name;
} filter_reported[];
