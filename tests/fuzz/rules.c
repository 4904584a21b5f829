/* Input: an authority, a newline, and a path. Prints how many requests were permitted. */
#include "netproxy/rules/rules.h"

#include <assert.h>
#include <stdio.h>

#include "base/text.h"
#include "netproxy/rules/url_path.h"

static unsigned permitted;

__attribute__((destructor)) static void
report(void)
{
	printf("%u\n", permitted);
}

/* However often a server decodes it, the path stays below /docs. */
static void
check_confined(const char *path, int decodings)
{
	AUTO_FREE char *decoded = url_path_decode(path);

	assert(same(decoded, "/docs") || starts_with(decoded, "/docs/"));
	assert(!strstr(decoded, "/../") && !strpbrk(decoded, "\\;"));
	if (decodings > 1)
		check_confined(decoded, decodings - 1);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *entries[] = { "a.test/docs", "*.a.test:8443/docs", "[::1]/docs" };
	static struct plan_egress grant = { .allow = { entries, COUNT_OF(entries) } };
	static const struct sandbox_plan plan = { .egress = { &grant, 1 } };
	const char *text = (const char *)data, *end = memchr(text, '\n', size);
	struct target target, again;
	struct target_text shown;
	struct ruling ruling;
	AUTO_FREE char *path = NULL;

	if (!end || target_parse(text, end - text, 443, &target) < 0)
		return 0;
	shown = target_text(&target);
	assert(target_parse(shown.text, strlen(shown.text), 443, &again) == 0);
	assert(same(again.host, target.host) && again.port == target.port);

	path = strndup(end + 1, text + size - end - 1);
	rules_judge(&plan, &target, "GET", path, &ruling);
	if (ruling.grant) {
		check_confined(path, 3);
		permitted++;
	} else {
		assert(text_is_utf8(ruling.message, strlen(ruling.message)));
		assert(!strpbrk(ruling.message, "\r\n\x1b"));
	}
	return 0;
}
