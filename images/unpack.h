/* Copies entries to below an image's `root`, and to nowhere else. */
#pragma once

#include <signal.h>

#include "images/store.h"

struct import {
	const char *name, *source;
	void (*progress)(uint64_t entries, uint64_t bytes); /* or NULL */
	const volatile sig_atomic_t *interrupted;           /* once set, the import gives up */

	struct arena arena; /* the rest is private */
	struct image image;
	int root;
	uint64_t entries;
};

int unpack_archive(struct import *import, int fd);
int unpack_directory(struct import *import);

/* Names the source in uncompressed form: itself, or `copy`, which it then writes. */
int unpack_decompress(struct import *import, const char *copy, const char **path);
