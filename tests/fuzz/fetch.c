/* Input: the size of a read, and a response. Prints how many responses were whole. */
#include <assert.h>
#include <ctype.h>
#include <stdio.h>

#include "tools/client/output.h"
#include "tools/client/url.h"

static unsigned whole;

__attribute__((destructor)) static void
report(void)
{
	printf("%u\n", whole);
}

static void
check_url(const char *text, const struct url *base)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct url url, again;

	if (!text || url_parse(&arena, text, base, &url) < 0)
		return;
	text = url_text(&arena, &url);
	for (const char *at = text; *at; at++)
		assert(isgraph((uint8_t)*at));
	assert(*url.path == '/' && !strpbrk(url.authority, "@/?#"));
	if (url_parse(&arena, text, NULL, &again) == 0)
		assert(same(url.path, again.path));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct url base = { "https", "a.test", "/x/y?z" };
	struct output output = { .path = "/dev/null", .as_json = true };
	AUTO_RESPONSE struct response response;
	size_t at = 1, step;

	response_init(&response, "GET", output_start(&output));
	for (; at <= size && !response.done; at += step) {
		step = MIN(data[0] + 1U, size - at);
		if (response_feed(&response, (const char *)data + at, step) < 0)
			break;
	}
	if (response.done) {
		check_url(http_find(&response.message, "Location"), &base);
		check_url(http_find(&response.message, "Location"), NULL);
		assert(output_finish(&output, "https://a.test/") == 0);
		output_check_status(&output, "a.test");
		whole++;
	}
	output_free(&output);
	return 0;
}
