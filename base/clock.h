#pragma once

#include <stdint.h>
#include <time.h>

#define CLOCK_NEVER UINT64_MAX

/* Milliseconds on the monotonic clock. */
uint64_t clock_now_ms(void);

/* The timeout that makes poll() return at `deadline`, which may be CLOCK_NEVER. */
int clock_timeout(uint64_t deadline);

/* The time of day in UTC, as "2026-01-31T23:59:59.123Z". */
struct clock_text {
	char text[32];
};
struct clock_text clock_timestamp(void);
struct clock_text clock_text_of(struct timespec time);

/* That many milliseconds from now. UINT64_MAX gives CLOCK_NEVER. */
uint64_t clock_deadline(uint64_t ms);
