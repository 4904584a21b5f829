/*
 * The only file that knows http-parser. As distributions build it, that takes any byte for a line's
 * end, spaces in names, folded lines and codings beside "chunked", so those are checked here.
 */
#include "netproxy/http/http.h"

#include <http_parser.h>
#include <limits.h>
#include <strings.h>

#include "base/error.h"

#define TOKEN "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum piece {
	PIECE_NONE,
	PIECE_START, /* a request's target, or a response's phrase */
	PIECE_NAME,
	PIECE_VALUE,
};

struct http_reader {
	http_parser parser;
	struct buffer *body;
	int status; /* of the callback that stopped the parser */

	enum piece piece;
	struct buffer text; /* of that piece, so far */

	const char *unchecked; /* the first byte of the input that check_framing() has not seen */
	size_t framing_size;   /* since the last content */
	char previous;
	bool after_content;
};

static int
malformed(const char *what)
{
	return error_set(-EBADMSG, "%s", what);
}

/* Looks at the bytes that are not content, up to `end`. */
static int
check_framing(struct http_message *message, const char *end)
{
	struct http_reader *reader = message->reader;

	for (; reader->unchecked < end; reader->unchecked++) {
		unsigned char byte = *reader->unchecked;
		bool bare_feed = byte == '\n' && reader->previous != '\r';

		if (++reader->framing_size > HTTP_HEAD_MAX)
			return error_set(-EMSGSIZE, "its headers are over the limit of %d KiB",
					 HTTP_HEAD_MAX >> 10);
		if (reader->after_content && byte != '\r')
			return malformed("a chunk is longer than it says");
		if ((reader->previous == '\r' && byte != '\n') ||
		    (bare_feed && (message->kind == HTTP_KIND_REQUEST || message->has_head)))
			return malformed("a line does not end with CR LF");
		if (reader->previous == '\n' && (byte == ' ' || byte == '\t'))
			return malformed("a line starts with a space");
		if ((byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') || byte == 0x7f)
			return malformed("it holds a control character");
		reader->previous = (char)byte;
		reader->after_content = false;
	}
	return 0;
}

/* RFC 9110 lets a recipient take equal lengths for one. */
static bool
repeats_length(const struct http_message *message, const struct http_field *field)
{
	return message->kind != HTTP_KIND_REQUEST && !message->has_head &&
	       strcasecmp(field->name, "Content-Length") == 0 &&
	       http_count(message, "Content-Length") > 1 &&
	       same(http_find(message, "Content-Length"), field->value);
}

static int
finish_piece(struct http_message *message)
{
	struct http_reader *reader = message->reader;
	struct http_fields *fields = message->has_head ? &message->trailers : &message->headers;
	const char *text = buffer_bytes(&reader->text);
	size_t length = buffer_length(&reader->text);
	/* RFC 9112 has a proxy remove the spaces before a response's colon, and refuse a request's.
	 */
	bool trimmed = reader->piece == PIECE_VALUE ||
		       (reader->piece == PIECE_NAME && message->kind != HTTP_KIND_REQUEST);

	if (reader->piece == PIECE_NONE)
		return 0;
	while (trimmed && length > 0 && strchr(" \t", text[length - 1]))
		length--;
	text = arena_copy_bytes(&message->arena, text, length);
	buffer_drop(&reader->text, SIZE_MAX);

	if (reader->piece == PIECE_VALUE) {
		fields->items[fields->count - 1].value = text;
		if (repeats_length(message, &fields->items[fields->count - 1]))
			fields->count--;
	} else if (reader->piece == PIECE_NAME) {
		if (length == 0 || strspn(text, TOKEN) != length)
			return malformed("a header's name holds a space or the like");
		if (fields->count == HTTP_FIELDS_MAX)
			return error_set(-EMSGSIZE, "it has more than %d headers", HTTP_FIELDS_MAX);
		*ARENA_APPEND(&message->arena, *fields) = (struct http_field){ text, "" };
	} else if (message->kind != HTTP_KIND_REQUEST) {
		message->phrase = text;
	} else if (length > HTTP_TARGET_MAX) {
		return error_set(-ENAMETOOLONG, "its URL is over the limit of %d KiB",
				 HTTP_TARGET_MAX >> 10);
	} else if (strpbrk(text, "\t#")) {
		return malformed("its URL holds a tab or a fragment");
	} else {
		message->target = text;
	}
	reader->piece = PIECE_NONE;
	return 0;
}

static int
add_to_piece(struct http_message *message, enum piece piece, const char *bytes, size_t length)
{
	struct http_reader *reader = message->reader;

	TRY(check_framing(message, bytes + length));
	if (piece != reader->piece)
		TRY(finish_piece(message));
	reader->piece = piece;
	return buffer_add(&reader->text, bytes, length);
}

/* The framing is worked out from the headers, and the parser must have come to the same. */
static int
find_framing(struct http_message *message)
{
	const http_parser *parser = &message->reader->parser;
	const char *coding = http_find(message, "Transfer-Encoding");
	const char *length = http_find(message, "Content-Length");

	if (http_count(message, "Transfer-Encoding") + http_count(message, "Content-Length") > 1)
		return malformed("it gives its length in more than one way");
	if (!coding != !(parser->flags & F_CHUNKED) ||
	    (coding && (strcasecmp(coding, "chunked") != 0 || message->legacy)))
		return malformed("its Transfer-Encoding is not HTTP/1.1's `chunked`");
	if (!length != (parser->content_length == ULLONG_MAX) ||
	    (length && (!*length || length[strspn(length, "0123456789")] ||
			strtoull(length, NULL, 10) != parser->content_length)))
		return malformed("its Content-Length is not a number");

	if (message->kind == HTTP_KIND_BARE_RESPONSE || message->status / 100 == 1 ||
	    message->status == 204 || message->status == 304)
		message->framing = HTTP_NO_BODY;
	else if (coding || length)
		message->framing = coding ? HTTP_BY_CHUNKS : HTTP_BY_LENGTH;
	else
		message->framing = message->status ? HTTP_BY_CLOSE : HTTP_NO_BODY;
	message->length = message->framing == HTTP_BY_LENGTH ? parser->content_length : 0;
	return 0;
}

static int
finish_head(struct http_message *message)
{
	const http_parser *parser = &message->reader->parser;

	TRY(finish_piece(message));
	if (parser->http_major != 1 || parser->http_minor > 1)
		return malformed("it is neither HTTP/1.0 nor HTTP/1.1");
	if (message->kind == HTTP_KIND_REQUEST) {
		message->method = http_method_str(parser->method);
		if (!message->target)
			return malformed("it has no URL");
	} else {
		message->status = parser->status_code;
		message->phrase = message->phrase ? message->phrase : "";
		if (message->status < 100)
			return malformed("its status is below 100");
	}
	message->legacy = parser->http_minor == 0;
	TRY(find_framing(message));
	if (message->method && parser->method == HTTP_CONNECT &&
	    (message->framing == HTTP_BY_CHUNKS || message->length > 0))
		return malformed("it is a CONNECT with a body");
	message->persistent = !message->legacy && message->framing != HTTP_BY_CLOSE &&
			      !http_lists(message, "Connection", "close");
	return 0;
}

static int
add_content(struct http_message *message, const char *bytes, size_t length)
{
	struct http_reader *reader = message->reader;

	TRY(check_framing(message, bytes));
	reader->unchecked = bytes + length;
	reader->framing_size = 0;
	reader->after_content = true;
	if (buffer_add(reader->body, bytes, length) < 0)
		return error_set(-EMSGSIZE, "there is no room for its body");
	return 0;
}

/* What a callback returns. */
static int
verdict(http_parser *parser, int status)
{
	((struct http_message *)parser->data)->reader->status = status;
	return status < 0 ? -1 : 0;
}

static int
on_start(http_parser *parser, const char *bytes, size_t length)
{
	return verdict(parser, add_to_piece(parser->data, PIECE_START, bytes, length));
}

static int
on_name(http_parser *parser, const char *bytes, size_t length)
{
	/* The parser would refuse any second length. That is for find_framing() to judge. */
	parser->flags &= ~F_CONTENTLENGTH;
	return verdict(parser, add_to_piece(parser->data, PIECE_NAME, bytes, length));
}

static int
on_value(http_parser *parser, const char *bytes, size_t length)
{
	return verdict(parser, add_to_piece(parser->data, PIECE_VALUE, bytes, length));
}

static int
on_content(http_parser *parser, const char *bytes, size_t length)
{
	return verdict(parser, add_content(parser->data, bytes, length));
}

static int
on_head(http_parser *parser)
{
	struct http_message *message = parser->data;

	TRY(verdict(parser, finish_head(message)));
	http_parser_pause(parser, 1);
	return message->framing == HTTP_NO_BODY; /* 1 tells the parser to expect none */
}

static int
on_end(http_parser *parser)
{
	struct http_message *message = parser->data;

	TRY(verdict(parser, finish_piece(message)));
	message->complete = true;
	http_parser_pause(parser, 1);
	return 0;
}

static int
parse(struct http_message *message, struct buffer *input, size_t length)
{
	static const http_parser_settings callbacks = {
		.on_url = on_start,
		.on_status = on_start,
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_headers_complete = on_head,
		.on_body = on_content,
		.on_message_complete = on_end,
	};
	struct http_reader *reader = message->reader;
	const char *bytes = buffer_bytes(input);
	size_t taken;

	reader->unchecked = bytes;
	taken = http_parser_execute(&reader->parser, &callbacks, bytes, length);
	TRY(reader->status);
	if (reader->parser.http_errno != HPE_OK && reader->parser.http_errno != HPE_PAUSED)
		return malformed(http_errno_description(reader->parser.http_errno));
	TRY(check_framing(message, bytes + taken));
	buffer_drop(input, taken);
	return 0;
}

static int
read_head(struct http_message *message, struct buffer *input)
{
	struct http_reader *reader = message->reader;

	TRY(parse(message, input, buffer_length(input)));
	if (reader->parser.http_errno != HPE_PAUSED)
		return 0;
	/* The pause comes before the head's last byte. */
	http_parser_pause(&reader->parser, 0);
	TRY(parse(message, input, 1));
	buffer_free(&reader->text);
	message->head_size = reader->framing_size;
	reader->framing_size = 0;
	message->has_head = true;
	return 0;
}

int
http_read(struct http_message *message, struct buffer *input, struct buffer *body)
{
	struct http_reader *reader = message->reader;
	int status;

	if (message->complete || buffer_length(input) == 0)
		return 0;
	if (!reader) {
		reader = message->reader = arena_alloc(&message->arena, sizeof(*reader));
		http_parser_init(&reader->parser,
				 message->kind == HTTP_KIND_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE);
		reader->parser.data = message;
		reader->text.limit = HTTP_HEAD_MAX;
	}
	reader->body = body;
	status = message->has_head ? parse(message, input, buffer_length(input))
				   : read_head(message, input);
	if (status < 0)
		message->complete = false;
	return status;
}

void
http_reset(struct http_message *message)
{
	if (message->reader)
		buffer_free(&message->reader->text);
	arena_free(&message->arena);
	*message = (struct http_message){ .kind = message->kind };
}

const char *
http_find(const struct http_message *message, const char *name)
{
	FOR_EACH_IN(field, message->headers)
		if (strcasecmp(field->name, name) == 0)
			return field->value;
	return NULL;
}

size_t
http_count(const struct http_message *message, const char *name)
{
	size_t count = 0;

	FOR_EACH_IN(field, message->headers)
		count += strcasecmp(field->name, name) == 0;
	return count;
}

static bool
has_token(const char *list, const char *token)
{
	for (size_t length; *(list += strspn(list, ", \t")); list += length) {
		length = strcspn(list, ", \t");
		if (strncasecmp(list, token, length) == 0 && !token[length])
			return true;
	}
	return false;
}

bool
http_lists(const struct http_message *message, const char *name, const char *token)
{
	FOR_EACH_IN(field, message->headers)
		if (strcasecmp(field->name, name) == 0 && has_token(field->value, token))
			return true;
	return false;
}
