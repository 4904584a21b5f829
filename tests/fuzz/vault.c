/* An input is read as a key file, as a sealed vault, and as the entries within one. */
#include <assert.h>

#include "secrets/entries.h"
#include "secrets/seal.h"

static void
copy_entries(const struct buffer *entries)
{
	AUTO_BUFFER struct buffer copy = { .limit = ENTRIES_SIZE_MAX };

	for (const char *name = NULL; (name = entries_next(entries, name));) {
		const char *value = entries_value(name);

		assert(entries_set(&copy, name, value, strlen(value)) == 0);
		assert(same(entries_find(&copy, name), value));
	}
	assert(entries_are_valid(&copy));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer input = { .limit = size };
	AUTO_BUFFER struct buffer plain = { .limit = size };
	struct seal_keys keys = { 0 };

	buffer_add(&input, data, size);
	if (seal_keys_read(&input, &keys) == 0)
		assert(keys.count == 1 || keys.count == 2);
	assert(seal_open(&keys.items[0], &input, &plain) < 0 && buffer_length(&plain) == 0);
	if (entries_are_valid(&input))
		copy_entries(&input);
	return 0;
}
