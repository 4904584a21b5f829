/* Finds the name and the protocols in a ClientHello (RFC 8446 4.1.2), and alters nothing. */
#include "base/error.h"
#include "netproxy/tls/tls.h"

enum {
	RECORD_HANDSHAKE = 22,
	RECORD_MAX = 16384,
	MAJOR_VERSION = 3,
	CLIENT_HELLO = 1,
	HELLO_MAX = 16384, /* with its header: as much as mbedTLS takes */
	RANDOM_SIZE = 32,
	EXTENSION_SERVER_NAME = 0,
	EXTENSION_ALPN = 16,
	NAME_IS_HOST = 0,
};

/* Only take() moves through the bytes. Running out gives -EAGAIN. */
struct span {
	const unsigned char *bytes;
	size_t length;
};

static int
take(struct span *from, size_t length, struct span *part)
{
	if (length > from->length)
		return -EAGAIN;
	*part = (struct span){ from->bytes, length };
	*from = (struct span){ from->bytes + length, from->length - length };
	return 0;
}

/* A number of at most three bytes. */
static int
take_number(struct span *from, size_t width)
{
	struct span digits;
	int number = 0;

	TRY(take(from, width, &digits));
	for (size_t i = 0; i < width; i++)
		number = number << 8 | digits.bytes[i];
	return number;
}

static int
expect_byte(struct span *from, int expected)
{
	int byte = take_number(from, 1);

	TRY(byte);
	return byte == expected ? 0 : -EBADMSG;
}

/* Bytes that follow their own length, of at most `largest`. */
static int
take_bounded(struct span *from, size_t width, int largest, struct span *part)
{
	int length = take_number(from, width);

	TRY(length);
	return length > largest ? -EBADMSG : take(from, length, part);
}

static int
take_vector(struct span *from, size_t width, struct span *part)
{
	return take_bounded(from, width, HELLO_MAX, part);
}

static bool
is_text(struct span span, const char *text)
{
	return span.length == strlen(text) && memcmp(span.bytes, text, span.length) == 0;
}

/* Exactly one name: with two, an origin could choose the one that was not checked. */
static int
read_name(struct span extension, struct tls_hello *hello)
{
	struct span list, name;

	TRY(take_vector(&extension, 2, &list));
	TRY(expect_byte(&list, NAME_IS_HOST));
	TRY(take_bounded(&list, 2, sizeof(hello->name) - 1, &name));
	if (hello->name[0] || extension.length > 0 || list.length > 0 || name.length == 0 ||
	    memchr(name.bytes, '\0', name.length))
		return -EBADMSG;
	memcpy(hello->name, name.bytes, name.length);
	return 0;
}

static int
read_protocols(struct span extension, struct tls_hello *hello)
{
	struct span list, protocol;
	bool http1 = false, http2 = false;

	TRY(take_vector(&extension, 2, &list));
	while (list.length > 0) {
		TRY(take_vector(&list, 1, &protocol));
		http1 |= is_text(protocol, "http/1.1");
		http2 |= is_text(protocol, "h2");
	}
	hello->only_http2 = http2 && !http1;
	return 0;
}

static int
read_body(struct span body, struct tls_hello *hello)
{
	struct span skipped, extensions, extension;

	TRY(take(&body, 2 + RANDOM_SIZE, &skipped));
	TRY(take_vector(&body, 1, &skipped)); /* the session */
	TRY(take_vector(&body, 2, &skipped)); /* ciphers */
	TRY(take_vector(&body, 1, &skipped)); /* compression */
	if (body.length == 0)
		return 0;
	TRY(take_vector(&body, 2, &extensions));
	while (extensions.length > 0) {
		int type = take_number(&extensions, 2);

		TRY(type);
		TRY(take_vector(&extensions, 2, &extension));
		if (type == EXTENSION_SERVER_NAME)
			TRY(read_name(extension, hello));
		if (type == EXTENSION_ALPN)
			TRY(read_protocols(extension, hello));
	}
	return body.length == 0 ? 0 : -EBADMSG;
}

static int
take_record(struct span *input, struct span *fragment)
{
	TRY(expect_byte(input, RECORD_HANDSHAKE));
	TRY(expect_byte(input, MAJOR_VERSION));
	TRY(take_number(input, 1));
	TRY(take_bounded(input, 2, RECORD_MAX, fragment));
	return fragment->length > 0 ? 0 : -EBADMSG;
}

static int
find_body(struct span message, struct span *body)
{
	TRY(expect_byte(&message, CLIENT_HELLO));
	TRY(take_bounded(&message, 3, HELLO_MAX - 4, body));
	return message.length == 0 ? 0 : -EBADMSG;
}

int
tls_read_hello(const void *bytes, size_t length, struct tls_hello *hello)
{
	unsigned char message[HELLO_MAX];
	struct span input = { bytes, length }, fragment, body;
	struct tls_hello found = { 0 };
	size_t joined = 0;
	int code;

	/* The message may be spread over several records. */
	do {
		TRY(take_record(&input, &fragment));
		if (fragment.length > sizeof(message) - joined)
			return -EBADMSG;
		memcpy(message + joined, fragment.bytes, fragment.length);
		joined += fragment.length;
		code = find_body((struct span){ message, joined }, &body);
	} while (code == -EAGAIN);
	if (code < 0 || read_body(body, &found) < 0)
		return -EBADMSG;
	*hello = found;
	return 0;
}
