/* Where a vault and its key lie, whose they are, and how such files are read and replaced. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum vault_store {
	VAULT_USER,
	VAULT_SYSTEM,
};

struct store_file {
	const char *directory, *name, *path;
	bool is_credential; /* systemd's, and read-only */
};

struct store {
	struct arena arena;
	const char *command; /* that edits it: "osaboxctl secret" */
	uid_t owner;
	gid_t group;
	mode_t directory_mode;
	struct store_file vault, key;
	int lock;
};

/*
 * Finds the files, and waits for the lock, which readers share. For a reader it creates nothing.
 * Call store_close() even if this fails.
 */
int store_open(struct store *store, enum vault_store which, bool writing);
void store_close(struct store *store);

/* Refuses a file that others could use. -ENOENT if there is none. */
int store_read(const struct store *store, const struct store_file *file, struct buffer *bytes);

/* Whatever happens, the file has its old bytes or its new ones; on success, safely on disk. */
int store_replace(const struct store *store, const struct store_file *file,
		  const struct buffer *bytes);
