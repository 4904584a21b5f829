/* The fetch tool's two readers. tests/e2e/test_fetch_tool.py drives the program. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "tools/client/fetch.h"

static void
check_urls(const char *const (*pairs)[2], size_t count, const struct url *base)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct url url;

	for (size_t i = 0; i < count; i++)
		assert_string_equal(url_parse(&arena, pairs[i][0], base, &url) == 0
					    ? url_text(&arena, &url)
					    : "refused",
				    pairs[i][1]);
}

static void
typed_urls(void **state UNUSED)
{
	static const char *const pairs[][2] = {
		{ "HTTPS://A.test:443", "https://a.test/" },
		{ "a.test:8443?q#part", "https://a.test:8443/?q" },
		{ "http://a.test:443/", "http://a.test:443/" },
		{ "https://[::1]:443/@a%2fb", "https://[::1]/@a%2fb" },
		{ "a.test/\u017c \r\n", "https://a.test/%C5%BC%20%0D%0A" },
		{ "a.test/?to=https://b.test/../", "https://a.test/?to=https://b.test/../" },
		{ "", "refused" },
		{ "/path", "refused" },
		{ "file:///etc/passwd", "refused" },
		{ "https://a.test@b.test/", "refused" },
		{ "https://a\n.test/", "refused" },
	};

	check_urls(pairs, COUNT_OF(pairs), NULL);
}

static void
references(void **state UNUSED)
{
	static const struct url base = { "https", "a.test", "/x/y/z?q=/1" };
	static const char *const pairs[][2] = {
		{ "w", "https://a.test/x/y/w" },
		{ "?r", "https://a.test/x/y/z?r" },
		{ "#part", "https://a.test/x/y/z?q=/1" },
		{ ".", "https://a.test/x/y/" },
		{ "..?r", "https://a.test/x/?r" },
		{ "../../../w/...", "https://a.test/w/..." },
		{ "/w//v/./", "https://a.test/w//v/" },
		{ "//b.test", "https://b.test/" },
		{ "http://a.test/", "http://a.test/" },
		{ "data:text", "refused" },
	};

	check_urls(pairs, COUNT_OF(pairs), &base);
}

static int
note_head(void *notes, const struct http_message *response)
{
	TRY(buffer_printf(notes, "%u(%s)", response->status, response->phrase));
	FOR_EACH_IN(header, response->headers)
		TRY(buffer_printf(notes, "%s=%s;", header->name, header->value));
	return 0;
}

static int
note_body(void *notes, const char *bytes, size_t length)
{
	return buffer_add(notes, bytes, length);
}

static int
feed(const char *text, size_t length, size_t step, struct buffer *notes)
{
	AUTO_RESPONSE struct response response;

	response_init(&response, "GET", (struct response_sink){ note_head, note_body, notes });
	for (size_t at = 0; !response.done; at = MIN(at + step, length))
		TRY(response_feed(&response, text + at, MIN(step, length - at)));
	return 0;
}

static void
a_response_is_whole_or_an_error(void **state UNUSED)
{
	static const char *const pairs[][2] = {
		{ "HTTP/1.1 200 OK\r\nEmpty:\r\nContent-Length: 2 \r\n\r\nhi",
		  "200(OK)Empty=;Content-Length=2;hi" },
		{ "HTTP/1.1 103 Hints\r\nLink: x\r\n\r\nHTTP/1.1 200\r\nTransfer-Encoding: "
		  "chunked\r\n"
		  "\r\n1\r\nh\r\n1\r\ni\r\n0\r\nTrailer: x\r\n\r\n",
		  "200()Transfer-Encoding=chunked;hi" },
		{ "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", "304(Same)Content-Length=9;" },
	};

	FOR_EACH(pair, pairs) {
		size_t length = strlen((*pair)[0]);

		for (size_t step = 1; step <= length; step++) {
			AUTO_BUFFER struct buffer notes = { .limit = 1024 };

			assert_int_equal(feed((*pair)[0], length, step, &notes), 0);
			assert_string_equal(buffer_bytes(&notes), (*pair)[1]);
			assert_int_equal(feed((*pair)[0], step - 1, length, &notes), -ECONNRESET);
		}
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(typed_urls),
		cmocka_unit_test(references),
		cmocka_unit_test(a_response_is_whole_or_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
