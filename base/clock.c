#include "base/clock.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/macros.h"

uint64_t
clock_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

int
clock_timeout(uint64_t deadline)
{
	uint64_t now = clock_now_ms();

	if (deadline == CLOCK_NEVER)
		return -1;
	return deadline <= now ? 0 : (int)MIN(deadline - now, INT_MAX);
}

struct clock_text
clock_text_of(struct timespec time)
{
	struct clock_text stamp;
	struct tm parts = { 0 };
	size_t length;

	gmtime_r(&time.tv_sec, &parts);
	length = strftime(stamp.text, sizeof(stamp.text), "%FT%T", &parts);
	snprintf(stamp.text + length, sizeof(stamp.text) - length, ".%03dZ",
		 (int)(time.tv_nsec / 1000000));
	return stamp;
}

struct clock_text
clock_timestamp(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return clock_text_of(now);
}

uint64_t
clock_deadline(uint64_t ms)
{
	return ms == UINT64_MAX ? CLOCK_NEVER : clock_now_ms() + ms;
}
