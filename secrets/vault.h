/* The vault: named values, encrypted and authenticated at rest, under a key kept elsewhere. */
#pragma once

#include "secrets/entries.h"
#include "secrets/seal.h"
#include "secrets/store.h"

/*
 * Gives the values of just these secrets: values[i], a zeroed buffer, gets that of names->items[i].
 * A child process opens the vault, so that its key and the other values never enter this one;
 * call it before starting threads. A missing one gives -ENOENT, and the command that sets it.
 */
int vault_fetch(enum vault_store store, const struct strings *names, struct buffer *values);

/* The whole of a vault, for the program that edits it. Locked until it is closed. */
struct vault {
	struct store store;
	struct seal_keys keys; /* only the one that opened it, or none yet */
	struct buffer entries;
	bool exists; /* if not, it reads as empty */
};

/* Call vault_close() even if this fails. */
int vault_open(struct vault *vault, enum vault_store store, bool writing);
void vault_close(struct vault *vault);

#define AUTO_VAULT __attribute__((cleanup(vault_close)))

/* If these fail or are cut short, the vault opens as it was before, or as it would be after. */
int vault_save(struct vault *vault);
int vault_rekey(struct vault *vault);

/* Keeps this process's memory out of core dumps, and from debuggers of the same user. */
int vault_hide_process(void);
