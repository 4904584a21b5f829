/* The inodes that walks have met, so that each is counted once. Start from zeroes. */
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

struct inode {
	uint64_t number;
	int64_t bytes; /* when it was last met */
	uint32_t device;
	uint32_t walk : 31; /* the last that met it, from 1; 0 for none */
	uint32_t old : 1;   /* it was there before the run */
};

struct inodes {
	struct inode *slots;
	size_t count, size;
};

/*
 * Finds or adds the file's entry, whose `walk` the caller must then set. To make room, entries
 * that are not old and that `walk` and the one before did not meet may be dropped.
 */
struct inode *inodes_get(struct inodes *inodes, const struct statx *file, uint32_t walk);
void inodes_free(struct inodes *inodes);
