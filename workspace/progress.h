/* For work that may take long. */
#pragma once

#include <stdbool.h>

struct progress {
	/* Is called about once a second, with a line for a person. Returns false to give up. */
	bool (*tell)(void *context, const char *text);
	void *context;
};
