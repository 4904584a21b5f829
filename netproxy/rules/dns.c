#include "netproxy/rules/dns.h"

#include <ctype.h>
#include <string.h>

/* The header's bytes. Each count has two. */
enum {
	FLAGS = 2,
	CODE = 3,
	QUESTIONS = 4,
	ANSWERS = 6,
	HEADER_SIZE = 12
};

#define IS_ANSWER 0x80
#define OPERATION 0x78
#define AUTHORITATIVE 0x04
#define RECURSION_DESIRED 0x01
#define RECURSION_AVAILABLE 0x80

#define LABEL_MAX 63 /* a greater length marks a pointer, which no first name needs */
#define CLASS_INTERNET 1

static uint16_t
number_at(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/* Returns where the name ends, or 0. */
static size_t
read_name(const uint8_t *message, size_t size, struct dns_query *query)
{
	size_t at = HEADER_SIZE, length = 0;

	while (at < size && message[at] != 0) {
		size_t label = message[at++];

		if (length > 0)
			query->name[length++] = '.';
		if (label > LABEL_MAX || label > size - at || length + label >= sizeof(query->name))
			return 0;
		for (; label > 0; label--, at++) {
			int byte = message[at];
			bool fits = isascii(byte) && (isalnum(byte) || byte == '-' || byte == '_');

			query->name[length++] = (char)(fits ? tolower(byte) : '?');
		}
	}
	return at < size ? at + 1 : 0;
}

bool
dns_read_query(const uint8_t *message, size_t size, struct dns_query *query)
{
	struct dns_query read = { 0 };
	size_t end;

	*query = (struct dns_query){ .length = HEADER_SIZE };
	if (size < HEADER_SIZE || (message[FLAGS] & (IS_ANSWER | OPERATION)) ||
	    number_at(message + QUESTIONS) != 1)
		return false;
	end = read_name(message, size, &read);
	if (end == 0 || size - end < 4 || number_at(message + end + 2) != CLASS_INTERNET)
		return false;
	read.type = number_at(message + end);
	read.length = end + 4;
	*query = read;
	return true;
}

size_t
dns_write_answer(uint8_t message[DNS_MESSAGE_MAX], const struct dns_query *query,
		 enum dns_code code, const struct in_addr *address)
{
	/* clang-format off */
	static const uint8_t record[] = {
		0xc0, HEADER_SIZE, /* a pointer to the question's name */
		0, DNS_TYPE_A,
		0, CLASS_INTERNET,
		0, 0, 0, 60,       /* the seconds for which it may be kept */
		0, sizeof(*address),
	};
	/* clang-format on */

	message[FLAGS] = IS_ANSWER | AUTHORITATIVE | (message[FLAGS] & RECURSION_DESIRED);
	message[CODE] = RECURSION_AVAILABLE | code;
	memset(message + QUESTIONS, 0, HEADER_SIZE - QUESTIONS);
	message[QUESTIONS + 1] = query->length > HEADER_SIZE;
	if (!address)
		return query->length;
	message[ANSWERS + 1] = 1;
	memcpy(mempcpy(message + query->length, record, sizeof(record)), address, sizeof(*address));
	return query->length + sizeof(record) + sizeof(*address);
}
