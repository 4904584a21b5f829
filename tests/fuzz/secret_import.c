/* An input is a .env or JSON file. What is accepted must be fit for a vault. */
#include <assert.h>

#include "secrets/entries.h"
#include "secrets/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer file = { .limit = size };
	AUTO_BUFFER struct buffer entries = { .limit = ENTRIES_SIZE_MAX };

	buffer_add(&file, data, size);
	if (import_parse(&file, &entries) == 0)
		assert(buffer_length(&entries) > 0 && entries_are_valid(&entries));
	return 0;
}
