/*
 * Keeps one session from rotating the others out of the log. It may write as much to a file of the
 * log as all others together, and AUDIT_SHARE_LEAD more. That alone never fills a file.
 */
#pragma once

#include "plan/json.h"

#define AUDIT_SHARE_NAME "audit.share"
#define AUDIT_SHARE_LEAD (4 << 20)

/*
 * Counts a line of `length` bytes with these fields, or returns false if its session is past its
 * share. Call it with the log locked. Where the count cannot be kept, every line is within.
 */
bool audit_share_take(int directory, bool log_is_empty, const json_t *fields, size_t length);
