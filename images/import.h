/* Filling the store. */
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

/* `source` is a directory, a tarball, an archive that podman saved, or a name that it knows. */
int import_image(struct import *import);

/* unpack.c: each copies entries to below `root`, and to nowhere else. */
int unpack_archive(struct import *import, int fd);
int unpack_directory(struct import *import);

/* Names the source in uncompressed form: itself, or `copy`, which it then writes. */
int unpack_decompress(struct import *import, const char *copy, const char **path);

/* podman.c: each unpacks the flattened layers, and notes the image's variables. */
int podman_import_named(struct import *import);
int podman_import_saved(struct import *import);
