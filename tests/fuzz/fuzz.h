/* For a target that checks what it accepts, and prints at the end how much that was. */
#pragma once

#include <stdio.h>

#include "base/error.h"

#define REQUIRE(condition) require(condition, #condition)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static unsigned long accepted;

__attribute__((destructor)) static void
report(void)
{
	printf("%lu\n", accepted);
}

static void
require(bool holds, const char *condition)
{
	if (!holds) {
		say("this does not hold: %s", condition);
		abort();
	}
}
