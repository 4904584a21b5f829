/* The bytes of the vault and of its key file, which docs/secrets.md sets out. No messages. */
#pragma once

#include "base/buffer.h"

#define SEAL_OVERHEAD 44

struct seal_key {
	unsigned char bytes[32];
};

/* A key file has two while a rekey is under way, or after one was cut short. */
struct seal_keys {
	struct seal_key items[2];
	size_t count;
};

void seal_keys_wipe(struct seal_keys *keys);

#define AUTO_KEYS __attribute__((cleanup(seal_keys_wipe)))

int seal_key_make(struct seal_key *key);
int seal_keys_write(const struct seal_keys *keys, struct buffer *text);
int seal_keys_read(const struct buffer *text, struct seal_keys *keys); /* or -EBADMSG */

int seal_close(const struct seal_key *key, const struct buffer *plain, struct buffer *sealed);

/*
 * -EBADMSG: not a vault. -EPROTONOSUPPORT: of another version. -EKEYREJECTED: changed, or sealed
 * under another key. -ELIBBAD: mbedTLS failed.
 */
int seal_open(const struct seal_key *key, const struct buffer *sealed, struct buffer *plain);
