/* base/units.h */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/units.h"

#define SIZE units_parse_size
#define TIME units_parse_duration
#define CPUS units_parse_cpus
#define COUNT units_parse_count

struct example {
	int (*parse)(const char *text, uint64_t *value);
	const char *text;
	int64_t value; /* or the error */
};

static const struct example examples[] = {
	{ SIZE, "0", 0 },
	{ SIZE, "512", 512 },
	{ SIZE, "1 GB", 1 << 30 },
	{ SIZE, "512MiB", 512 << 20 },
	{ SIZE, " 1.5g\t", 3 << 29 },
	{ SIZE, ".5K", 512 },
	{ SIZE, "0.125M", 1 << 17 },
	{ SIZE, "10 bytes", 10 },
	{ SIZE, "2Ti", INT64_C(2) << 40 },
	{ SIZE, "010K", 10 << 10 },
	{ SIZE, "2 gigabytes", INT64_C(2) << 30 },
	{ SIZE, "", -EINVAL },
	{ SIZE, "G", -EINVAL },
	{ SIZE, "-1G", -EINVAL },
	{ SIZE, "1,5G", -EINVAL },
	{ SIZE, "1.5", -EINVAL },
	{ SIZE, "1.G", -EINVAL },
	{ SIZE, "1G 512M", -EINVAL },
	{ SIZE, "1e9", -EINVAL },
	{ SIZE, "0x10", -EINVAL },
	{ SIZE, "50%", -EINVAL },
	{ SIZE, "1 000", -EINVAL },
	{ SIZE, "1.024M", -EDOM },
	{ SIZE, "1 Gbit", -EINVAL },
	{ SIZE, "9000T", -ERANGE },
	{ SIZE, "18446744073709551617", -ERANGE },
	{ SIZE, "999999999999999999999999T", -ERANGE },
	{ SIZE, "9999999999999999999999999999999999999999", -ERANGE },

	{ TIME, "60", 60000 },
	{ TIME, "0.25", 250 },
	{ TIME, "250ms", 250 },
	{ TIME, "1m30s", 90000 },
	{ TIME, "1 h 30 mins", 5400000 },
	{ TIME, "2 hrs", 7200000 },
	{ TIME, "1.5M", 90000 },
	{ TIME, "1d", 86400000 },
	{ TIME, "0.3333333333333333", 333 },
	{ TIME, "1.234", 1234 },
	{ TIME, "1500.0ms", 1500 },
	{ TIME, "1m30", -EINVAL },
	{ TIME, "30s1m", -EINVAL },
	{ TIME, "1s1s", -EINVAL },
	{ TIME, "1:30", -EINVAL },
	{ TIME, "1 500ms", -EINVAL },
	{ TIME, "0.5ms", -EINVAL },
	{ TIME, "104249991d 24h", -ERANGE },

	{ CPUS, "2", 2000 },
	{ CPUS, "0.5", 500 },
	{ CPUS, "200%", 2000 },
	{ CPUS, "12.5 %", 125 },
	{ CPUS, "4 cores", 4000 },
	{ CPUS, "1.250", 1250 },
	{ CPUS, "500m", -EINVAL },
	{ CPUS, "0,5", -EINVAL },

	{ COUNT, "64", 64 },
	{ COUNT, "64.0", 64 },
	{ COUNT, "1.000", -EDOM },
	{ COUNT, "1,000", -EINVAL },
	{ COUNT, "1.5", -EINVAL },
	{ COUNT, "1k", -EINVAL },
	{ COUNT, "6 4", -EINVAL },
};

static void
text_is_read_or_refused(void **state UNUSED)
{
	FOR_EACH(example, examples) {
		uint64_t value = 7;
		int code = example->parse(example->text, &value);

		if ((code < 0 ? code : (int64_t)value) != example->value)
			fail_msg("\"%s\" gave %d and %llu", example->text, code,
				 (unsigned long long)value);
		if (code < 0)
			assert_true(value == 7 && strstr(error_text(), example->text));
	}
}

static void
values_are_printed_plainly(void **state UNUSED)
{
	assert_string_equal(units_size(0).text, "0B");
	assert_string_equal(units_size(1025).text, "1025B");
	assert_string_equal(units_size(3 << 29).text, "1536M");
	assert_string_equal(units_duration(0).text, "0ms");
	assert_string_equal(units_duration(60000).text, "60s");
	assert_string_equal(units_duration(7200000).text, "2h");
	assert_string_equal(units_cpus(500).text, "0.5");
	assert_string_equal(units_cpus(2000).text, "2");
	assert_string_equal(units_count(64).text, "64");
}

static void
what_is_printed_reads_back(void **state UNUSED)
{
	static const struct {
		struct units_text (*format)(uint64_t value);
		int (*parse)(const char *text, uint64_t *value);
	} kinds[] = { { units_size, SIZE },
		      { units_duration, TIME },
		      { units_cpus, CPUS },
		      { units_count, COUNT } };
	static const uint64_t values[] = {
		0, 1, 10, 999, 1001, 1024, 120000, 86400000, 1 << 30, (UINT64_C(1) << 53) - 1
	};

	FOR_EACH(kind, kinds) {
		FOR_EACH(value, values) {
			uint64_t back;

			assert_int_equal(kind->parse(kind->format(*value).text, &back), 0);
			assert_int_equal(back, *value);
		}
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_is_read_or_refused),
		cmocka_unit_test(values_are_printed_plainly),
		cmocka_unit_test(what_is_printed_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
