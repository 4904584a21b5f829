#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/error.h"

/* Far above any real limit, and low enough that sums and JSON numbers stay exact. */
#define LARGEST (UINT64_C(1) << 53)

struct unit {
	const char *names; /* each between spaces; the first is printed, and "  " is no name */
	uint64_t worth;
};

static const struct unit size_units[] = {
	{ " T TB TiB Ti terabyte terabytes ", UINT64_C(1) << 40 },
	{ " G GB GiB Gi gigabyte gigabytes ", 1 << 30 },
	{ " M MB MiB Mi megabyte megabytes ", 1 << 20 },
	{ " K KB KiB Ki kilobyte kilobytes ", 1 << 10 },
	{ " B byte bytes  ", 1 },
	{ 0 },
};
static const struct unit time_units[] = {
	{ " d day days ", 86400000 },
	{ " h hr hrs hour hours ", 3600000 },
	{ " m min mins minute minutes ", 60000 },
	{ " s sec secs second seconds  ", 1000 },
	{ " ms msec millisecond milliseconds ", 1 },
	{ 0 },
};
static const struct unit cpu_units[] = { { "  cpu cpus core cores ", 1000 }, { " % ", 10 }, { 0 } };
static const struct unit no_units[] = { { "  ", 1 }, { 0 } };

static const char *
skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static uint64_t
worth_of(const struct unit *units, const char *name, size_t length)
{
	char word[16];

	if (length > sizeof(word) - 3)
		return 0;
	snprintf(word, sizeof(word), " %.*s ", (int)length, name);
	while (units->names && !strcasestr(units->names, word))
		units++;
	return units->worth;
}

/* Reads one number with its unit, and moves *cursor past them. Fractions are rounded down. */
static int
read_term(const char **cursor, const struct unit *units, uint64_t *value, uint64_t *worth)
{
	const char *text = *cursor;
	unsigned __int128 digits = 0, scale = 1;
	size_t whole = strspn(text, "0123456789"), fraction = 0, length;

	if (text[whole] == '.')
		fraction = strspn(text + whole + 1, "0123456789");
	if (whole + fraction == 0)
		return -EINVAL;
	if (whole + fraction > 24)
		return -ERANGE;
	for (length = whole + (fraction ? fraction + 1 : 0); length > 0; length--, text++)
		if (*text != '.')
			digits = digits * 10 + (*text - '0');
	while (fraction-- > 0)
		scale *= 10;

	text = skip_blanks(text);
	while (isalpha((unsigned char)text[length]) || text[length] == '%')
		length++;
	*worth = worth_of(units, text, length);
	if (*worth == 0 || (*worth == 1 && digits % scale != 0))
		return -EINVAL;
	/* Sizes and counts come in thousands, and many countries write 1024 as 1.024. */
	if (scale == 1000 && digits >= scale && (units == size_units || units == no_units))
		return -EDOM;
	if (digits * *worth / scale > LARGEST)
		return -ERANGE;
	*value = (uint64_t)(digits * *worth / scale);
	*cursor = skip_blanks(text + length);
	return length > 0;
}

static int
parse(const char *text, const struct unit *units, const char *expected, uint64_t *result)
{
	const char *cursor = skip_blanks(text);
	uint64_t total = 0, value = 0, worth = 0, previous = UINT64_MAX;

	do {
		int has_unit = read_term(&cursor, units, &value, &worth);

		if (has_unit == -ERANGE || (has_unit >= 0 && total + value > LARGEST))
			return error_set(-ERANGE, "\"%.80s\" is too large. Write %s.", text,
					 expected);
		if (has_unit == -EDOM)
			return error_set(-EDOM,
					 "the point in \"%.80s\" could mark thousands or a "
					 "fraction. Write it without one.",
					 text);
		/* Only a duration has several terms: each with a unit, and the largest first. */
		if (has_unit < 0 || worth >= previous || (*cursor && units != time_units) ||
		    (!has_unit && (*cursor || previous != UINT64_MAX)))
			return error_set(-EINVAL, "cannot read \"%.80s\". Write %s.", text,
					 expected);
		total += value;
		previous = worth;
	} while (*cursor);
	*result = total;
	return 0;
}

int
units_parse_size(const char *text, uint64_t *bytes)
{
	return parse(text, size_units, "a size such as 512M or 1.5G", bytes);
}

int
units_parse_duration(const char *text, uint64_t *ms)
{
	return parse(text, time_units, "a duration such as 500ms, 60s or 1m30s", ms);
}

int
units_parse_cpus(const char *text, uint64_t *thousandths)
{
	return parse(text, cpu_units, "a number of CPUs such as 2, 0.5 or 200%", thousandths);
}

int
units_parse_count(const char *text, uint64_t *count)
{
	return parse(text, no_units, "a whole number such as 64", count);
}

/* In the largest unit that leaves no remainder, so that the text reads back as the value. */
static struct units_text
format(uint64_t value, const struct unit *unit)
{
	struct units_text result;

	while (unit->worth > 1 && (value == 0 || value % unit->worth != 0))
		unit++;
	snprintf(result.text, sizeof(result.text), "%" PRIu64 "%.*s", value / unit->worth,
		 (int)strcspn(unit->names + 1, " "), unit->names + 1);
	return result;
}

struct units_text
units_size(uint64_t bytes)
{
	return format(bytes, size_units);
}

struct units_text
units_duration(uint64_t ms)
{
	/* A minute reads better as 60s. */
	return format(ms, ms < 120000 ? &time_units[3] : time_units);
}

struct units_text
units_cpus(uint64_t thousandths)
{
	struct units_text result;
	int length = snprintf(result.text, sizeof(result.text), "%" PRIu64 ".%03u",
			      thousandths / 1000, (unsigned)(thousandths % 1000));

	while (result.text[length - 1] == '0')
		length--;
	result.text[length - (result.text[length - 1] == '.')] = '\0';
	return result;
}

struct units_text
units_count(uint64_t count)
{
	return format(count, no_units);
}

int
units_parse_ports(const char *text, uint16_t *first, uint16_t *last)
{
	char *end;
	unsigned long from = strtoul(text, &end, 10), to = from;

	end += strspn(end, " ");
	if (*end == '-')
		to = strtoul(end + 1, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || from == 0 || to < from || to > UINT16_MAX)
		return error_set(-EINVAL,
				 "cannot use \"%.80s\": write a port from 1 to 65535, or a range "
				 "such as 3000-3010.",
				 text);
	*first = from;
	*last = to;
	return 0;
}
