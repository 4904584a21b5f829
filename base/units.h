/* Quantities as people write them. A refusal's message quotes the text and shows a good one. */
#pragma once

#include "base/macros.h"

int units_parse_size(const char *text, uint64_t *bytes);       /* 1G, 1 GB, 512MiB: all binary */
int units_parse_duration(const char *text, uint64_t *ms);      /* 60, 5s, 1m30s, 250ms */
int units_parse_cpus(const char *text, uint64_t *thousandths); /* 2, 0.5, 200% */
int units_parse_count(const char *text, uint64_t *count);
int units_parse_ports(const char *text, uint16_t *first, uint16_t *last); /* 8000, 3000-3010 */

/* Returned by value, for use in an argument list: units_size(n).text */
struct units_text {
	char text[32];
};

struct units_text units_size(uint64_t bytes);
struct units_text units_duration(uint64_t ms);
struct units_text units_cpus(uint64_t thousandths);
struct units_text units_count(uint64_t count);
