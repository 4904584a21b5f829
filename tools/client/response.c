#include "tools/client/response.h"

#include <strings.h>

#include "base/error.h"

#define STOP (-1) /* from any callback */
#define NO_BODY 1 /* from on_headers_complete */

const char *
headers_find(const struct headers *headers, const char *name)
{
	FOR_EACH_IN(header, *headers)
		if (strcasecmp(header->name, name) == 0)
			return header->value;
	return NULL;
}

/* A phrase, a name or a value may come in several calls. This ends one, and starts the next. */
static void
start_piece(struct response *response, const char **next)
{
	const char *text = buffer_bytes(&response->piece);
	size_t length = buffer_length(&response->piece);

	while (length > 0 && strchr(" \t", text[length - 1]))
		length--;
	if (response->piece_for)
		*response->piece_for = arena_copy_bytes(&response->arena, text, length);
	buffer_drop(&response->piece, buffer_length(&response->piece));
	response->piece_for = next;
}

static int
on_begin(http_parser *parser)
{
	struct response *response = parser->data;

	/* What an interim response said goes, so that any number of them take no more memory. */
	arena_free(&response->arena);
	response->arena = (struct arena){ 0 };
	response->headers = (struct headers){ 0 };
	response->in_value = true;
	start_piece(response, &response->phrase);
	return 0;
}

static int
on_phrase(http_parser *parser, const char *bytes, size_t length)
{
	struct response *response = parser->data;

	return buffer_add(&response->piece, bytes, length);
}

static int
on_name(http_parser *parser, const char *bytes, size_t length)
{
	struct response *response = parser->data;
	struct header *header;

	if (response->in_body)
		return 0;
	if (response->in_value) {
		start_piece(response, NULL);
		header = ARENA_APPEND(&response->arena, response->headers);
		*header = (struct header){ "", "" };
		response->piece_for = &header->name;
		response->in_value = false;
	}
	return buffer_add(&response->piece, bytes, length);
}

static int
on_value(http_parser *parser, const char *bytes, size_t length)
{
	struct response *response = parser->data;

	if (response->in_body || response->headers.count == 0)
		return 0;
	if (!response->in_value)
		start_piece(response, &response->headers.items[response->headers.count - 1].value);
	response->in_value = true;
	return buffer_add(&response->piece, bytes, length);
}

static int
on_head(http_parser *parser)
{
	struct response *response = parser->data;
	unsigned status = parser->status_code;

	start_piece(response, NULL);
	response->status = status;
	if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
		response->code = error_set(-EPROTO, "the server switched protocols. Use a client "
						    "for the new one, and a `tunnel` host.");
		return STOP;
	}
	if (status < HTTP_STATUS_OK)
		return NO_BODY;
	response->in_body = true;
	response->code = response->sink.head(response->sink.context, response);
	response->done = response->code == RESPONSE_ENOUGH || response->to_head_request ||
			 status == HTTP_STATUS_NO_CONTENT || status == HTTP_STATUS_NOT_MODIFIED;
	return response->done || response->code < 0 ? STOP : 0;
}

static int
on_body(http_parser *parser, const char *bytes, size_t length)
{
	struct response *response = parser->data;

	response->code = response->sink.body(response->sink.context, bytes, length);
	return response->code < 0 ? STOP : 0;
}

static int
on_end(http_parser *parser)
{
	struct response *response = parser->data;

	response->done = response->in_body;
	return response->done ? STOP : 0;
}

void
response_init(struct response *response, const char *method, struct response_sink sink)
{
	*response = (struct response){
		.sink = sink,
		.piece.limit = (size_t)HTTP_MAX_HEADER_SIZE,
		.to_head_request = same(method, "HEAD"),
	};
	http_parser_init(&response->parser, HTTP_RESPONSE);
	response->parser.data = response;
}

int
response_feed(struct response *response, const char *bytes, size_t length)
{
	static const http_parser_settings settings = {
		.on_message_begin = on_begin,
		.on_status = on_phrase,
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_headers_complete = on_head,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	size_t used = http_parser_execute(&response->parser, &settings, bytes, length);

	TRY(response->code);
	if (response->done)
		return 0;
	if (length == 0)
		return error_set(-ECONNRESET,
				 "the transfer was cut %s: the budget ran out, or the connection "
				 "broke. `osaboxctl log` says which.",
				 response->in_body ? "short" : "before an answer came");
	if (used < length || response->parser.http_errno != HPE_OK)
		return error_set(-EBADMSG, "cannot read the answer as HTTP: %s.",
				 http_errno_description(response->parser.http_errno));
	return 0;
}

void
response_free(struct response *response)
{
	arena_free(&response->arena);
	buffer_free(&response->piece);
}
