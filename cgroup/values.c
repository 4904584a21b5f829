#include "base/fd.h"
#include "cgroup/internal.h"

#define PERIOD_US 100000
#define QUOTA_MIN_US 1000 /* the kernel refuses less */

const char *const cgroup_controller_names[CGROUP_CONTROLLER_COUNT] = {
	[CGROUP_MEMORY] = "memory",
	[CGROUP_PIDS] = "pids",
	[CGROUP_CPU] = "cpu",
};

/* Where `word` ends in `text`, if it stands there whole. */
static const char *
after_word(const char *text, const char *word)
{
	while (*text) {
		size_t length = strcspn(text, " \n");

		if (length == strlen(word) && starts_with(text, word))
			return text + length;
		text += length + strspn(text + length, " \n");
	}
	return NULL;
}

unsigned
cgroup_read_controllers(int directory, const char *file)
{
	unsigned controllers = 0;
	char text[256];

	if (fd_read_file(directory, file, text, sizeof(text)) < 0)
		return 0;
	for (int i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
		if (after_word(text, cgroup_controller_names[i]))
			controllers |= CGROUP_BIT(i);
	return controllers;
}

uint64_t
cgroup_read_number(int directory, const char *file, const char *key)
{
	const char *number;
	char text[4096];

	if (fd_read_file(directory, file, text, sizeof(text)) < 0)
		return 0;
	number = key ? after_word(text, key) : text;
	return number ? strtoull(number, NULL, 10) : 0;
}

struct cgroup_bandwidth
cgroup_bandwidth(uint64_t thousandths)
{
	uint64_t period = PERIOD_US;

	if (thousandths * period / 1000 < QUOTA_MIN_US)
		period *= 10;
	return (struct cgroup_bandwidth){ thousandths * period / 1000, period };
}
