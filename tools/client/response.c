#include "tools/client/response.h"

#include "base/error.h"

void
response_init(struct response *response, const char *method, struct response_sink sink)
{
	*response = (struct response){
		.message.kind = same(method, "HEAD") ? HTTP_KIND_BARE_RESPONSE : HTTP_KIND_RESPONSE,
		.sink = sink,
	};
}

static int
read_some(struct response *response, struct buffer *input)
{
	AUTO_BUFFER struct buffer body = { .limit = input->limit };
	const struct response_sink *sink = &response->sink;
	struct http_message *message = &response->message;
	bool in_body = message->has_head;
	int code = 0;

	if (http_read(message, input, &body) < 0)
		return error_set(-EBADMSG, "cannot read the answer as HTTP: %s.", error_text());
	if (message->status == 101)
		return error_set(-EPROTO, "the server switched protocols. Use a client "
					  "for the new one, and a `tunnel` host.");
	if (in_body)
		code = sink->body(sink->context, buffer_bytes(&body), buffer_length(&body));
	else if (message->has_head && message->status < 200)
		http_reset(message);
	else if (message->has_head)
		code = sink->head(sink->context, message);
	response->done = code == RESPONSE_ENOUGH || message->complete;
	return MIN(code, 0);
}

int
response_feed(struct response *response, const char *bytes, size_t length)
{
	AUTO_BUFFER struct buffer input = { .limit = length };
	const struct http_message *message = &response->message;

	response->done = length == 0 && message->has_head && message->framing == HTTP_BY_CLOSE;
	if (length == 0 && !response->done)
		return error_set(-ECONNRESET,
				 "the transfer was cut %s: the budget ran out, or the connection "
				 "broke. `osaboxctl log` says which.",
				 message->has_head ? "short" : "before an answer came");
	TRY(buffer_add(&input, bytes, length));
	while (!response->done && buffer_length(&input) > 0)
		TRY(read_some(response, &input));
	return 0;
}

void
response_free(struct response *response)
{
	http_reset(&response->message);
}
