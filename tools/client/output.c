#include "tools/client/output.h"

#include <ctype.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/text.h"
#include "tools/client/fetch.h"

#define REASON_MAX 1700 /* with the host and the status, it fits one message */

static int
cannot_write(const struct output *output, int code)
{
	return error_set(code, "cannot write to %s: %m.", output->path ?: "stdout");
}

static int
write_out(const struct output *output, const char *bytes, size_t length)
{
	int code = output->fd < 0 ? 0 : fd_write_all(output->fd, bytes, length);

	return code < 0 ? cannot_write(output, code) : 0;
}

static int
open_file(struct output *output)
{
	if (!output->path)
		return 0;
	output->file = open(output->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	output->fd = output->file;
	return output->fd < 0 ? cannot_write(output, -errno) : 0;
}

static int
write_head(const struct output *output, const struct http_message *response)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings lines = { 0 };
	const char *head;

	strings_add(&arena, &lines,
		    arena_printf(&arena, "HTTP/1.1 %u %s", response->status, response->phrase));
	FOR_EACH_IN(header, response->headers)
		strings_add(&arena, &lines,
			    arena_printf(&arena, "%s: %s", header->name, header->value));
	strings_add(&arena, &lines, "\r\n");
	head = strings_join(&arena, &lines, "\r\n");
	return write_out(output, head, strlen(head));
}

/* Names are in lower case, and the values of one name are joined with commas. */
static json_t *
headers_to_json(const struct http_fields *headers)
{
	json_t *object = must(json_object());

	FOR_EACH_IN(header, *headers) {
		AUTO_FREE char *name = text_to_utf8(header->name);
		AUTO_FREE char *value = text_to_utf8(header->value);
		const char *earlier;

		for (char *at = name; *at; at++)
			*at = (char)tolower((uint8_t)*at);
		earlier = json_string_value(json_object_get(object, name));
		json_object_set_new(object, name,
				    must(earlier ? json_sprintf("%s, %s", earlier, value)
						 : json_string(value)));
	}
	return object;
}

static int
take_head(void *context, const struct http_message *response)
{
	struct output *output = context;
	const char *type = http_find(response, "Content-Type");

	output->status = response->status;
	output->is_plain_text = !type || starts_with(type, "text/plain");
	text_copy(output->phrase, sizeof(output->phrase), response->phrase);
	if (output->as_json) {
		output->headers = headers_to_json(&response->headers);
		return 0;
	}
	if (output->status < 400)
		TRY(open_file(output));
	return output->with_head ? write_head(output, response) : 0;
}

static int
take_body(void *context, const char *bytes, size_t length)
{
	struct output *output = context;

	if (!output->as_json) {
		buffer_add(&output->body, bytes, MIN(length, buffer_room(&output->body)));
		return write_out(output, bytes, length);
	}
	if (buffer_add(&output->body, bytes, length) < 0)
		return error_set(-EMSGSIZE, "the body is over %dM. Fetch it without --json.",
				 FETCH_BODY_MAX >> 20);
	return 0;
}

struct response_sink
output_start(struct output *output)
{
	output->fd = output->path ? -1 : STDOUT_FILENO;
	output->file = -1;
	output->body.limit = output->as_json ? FETCH_BODY_MAX : REASON_MAX;
	return (struct response_sink){ take_head, take_body, output };
}

static json_t *
base64_to_json(const char *bytes, size_t length)
{
	AUTO_BUFFER struct buffer text = { .limit = length / 3 * 4 + 4 };

	base64_encode(bytes, length, &text);
	return json_string_nocheck(buffer_bytes(&text));
}

static int
write_json(struct output *output, const char *url)
{
	const char *body = buffer_bytes(&output->body);
	size_t length = buffer_length(&output->body);
	/* Many readers of JSON refuse a NUL, or end the string there. */
	bool is_text = strlen(body) == length && text_suits_json(body, length);
	json_auto_t *object =
		must(json_pack("{si ss sO so}", "status", (int)output->status, "url", url,
			       "headers", output->headers, is_text ? "body" : "body_base64",
			       is_text ? json_string(body) : base64_to_json(body, length)));
	AUTO_FREE char *line = must(json_dumps(object, JSON_COMPACT));

	TRY(open_file(output));
	TRY(write_out(output, line, strlen(line)));
	return write_out(output, "\n", 1);
}

int
output_finish(struct output *output, const char *url)
{
	if (output->as_json)
		TRY(write_json(output, url));
	if (output->file >= 0 && close(fd_take(&output->file)) < 0)
		return cannot_write(output, -errno);
	return 0;
}

int
output_check_status(const struct output *output, const char *host)
{
	const char *reason = output->is_plain_text ? buffer_bytes(&output->body) : "";
	int length;

	if (output->status < 400)
		return 0;
	if (starts_with(reason, "osabox: "))
		reason += strlen("osabox: ");
	length = (int)strnlen(reason, REASON_MAX);
	while (length > 0 && isspace((uint8_t)reason[length - 1]))
		length--;
	return error_set(-EREMOTEIO, "%u %s for %s%s%.*s", output->status, output->phrase, host,
			 length > 0 ? ": " : ".", length, reason);
}

void
output_free(struct output *output)
{
	fd_close(&output->file);
	buffer_free(&output->body);
	json_decref(output->headers);
}
