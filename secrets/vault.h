/* The vault: named values, encrypted and authenticated at rest, under a key kept elsewhere. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

#define SECRET_VALUE_MAX 8192

enum vault_store {
	VAULT_USER,
	VAULT_SYSTEM,
};

/*
 * Gives the values of just these secrets: values[i], a zeroed buffer, gets that of names->items[i].
 * A child process opens the vault, so that its key and the other values never enter this one;
 * call it before starting threads. A missing one gives -ENOENT, and the command that sets it.
 */
int vault_fetch(enum vault_store store, const struct strings *names, struct buffer *values);
