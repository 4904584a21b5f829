/* Which addresses may be dialled. The ranges are those of IANA's special-purpose registries. */
#include <arpa/inet.h>

#include "netproxy/rules/rules.h"

#define METADATA "cloud metadata"

struct range {
	const char *start;
	unsigned bits;
	const char *kind;
	bool always; /* refused even when it is pinned */
};

/* The first that fits decides. */
static const struct range ranges[] = {
	{ "169.254.169.254", 32, METADATA, true },     /* most clouds */
	{ "100.100.100.200", 32, METADATA, true },     /* Alibaba */
	{ "100.96.0.96", 32, METADATA, true },         /* Volcano Engine */
	{ "168.63.129.16", 32, METADATA, true },       /* Azure's host, in a public range */
	{ "192.0.0.192", 32, METADATA, true },         /* Oracle */
	{ "fd00:ec2::", 32, METADATA, true },          /* AWS */
	{ "fd20:ce::254", 128, METADATA, true },       /* Google */
	{ "fd00:c1::a9fe:a9fe", 128, METADATA, true }, /* Oracle */
	{ "fd00:100::100:200", 128, METADATA, true },  /* Alibaba */
	{ "fd00:42::42", 128, METADATA, true },        /* Scaleway */
	{ "fd00:a9fe:a9fe::1", 128, METADATA, true },  /* Akamai */
	{ "169.254.0.0", 16, "link-local", true },
	{ "fe80::", 10, "link-local", true },

	{ "0.0.0.0", 8, "unspecified", false },
	{ "10.0.0.0", 8, "private", false },
	{ "100.64.0.0", 10, "private", false },
	{ "127.0.0.0", 8, "loopback", false },
	{ "172.16.0.0", 12, "private", false },
	{ "192.0.0.0", 24, "reserved", false },
	{ "192.0.2.0", 24, "reserved", false },
	{ "192.88.99.0", 24, "reserved", false },
	{ "192.168.0.0", 16, "private", false },
	{ "198.18.0.0", 15, "reserved", false },
	{ "198.51.100.0", 24, "reserved", false },
	{ "203.0.113.0", 24, "reserved", false },
	{ "224.0.0.0", 4, "multicast", false },
	{ "240.0.0.0", 4, "reserved", false },
	{ "0.0.0.0", 0, NULL, false },

	{ "::", 128, "unspecified", false },
	{ "::1", 128, "loopback", false },
	{ "fc00::", 7, "private", false },
	{ "fec0::", 10, "private", false },
	{ "ff00::", 8, "multicast", false },
	{ "2001::", 23, "reserved", false },
	{ "2001:db8::", 32, "reserved", false },
	{ "3fff::", 20, "reserved", false },
	{ "::ffff:0:0", 96, NULL, false },
	{ "64:ff9b::", 96, NULL, false },
	{ "2000::", 3, NULL, false },
	{ "::", 0, "reserved", false },
};

/* IPv6 addresses that lead to an IPv4 address, which is found in the bytes `at`. */
static const struct carrier {
	const char *start;
	unsigned bits;
	uint8_t at[4], inverted;
} carriers[] = {
	{ "::ffff:0:0", 96, { 12, 13, 14, 15 }, 0 },   /* mapped */
	{ "::ffff:0:0:0", 96, { 12, 13, 14, 15 }, 0 }, /* translated */
	{ "::", 96, { 12, 13, 14, 15 }, 0 },           /* compatible */
	{ "64:ff9b::", 96, { 12, 13, 14, 15 }, 0 },    /* NAT64 */
	{ "64:ff9b:1::", 48, { 12, 13, 14, 15 }, 0 }, /* a site's NAT64, with a prefix of 96 bits */
	{ "64:ff9b:1::", 48, { 9, 10, 11, 12 }, 0 },  /* of 64 */
	{ "64:ff9b:1::", 48, { 7, 9, 10, 11 }, 0 },   /* of 56 */
	{ "64:ff9b:1::", 48, { 6, 7, 9, 10 }, 0 },    /* of 48 */
	{ "2002::", 16, { 2, 3, 4, 5 }, 0 },          /* 6to4 */
	{ "2001::", 32, { 4, 5, 6, 7 }, 0 },          /* Teredo's server */
	{ "2001::", 32, { 12, 13, 14, 15 }, 0xff },   /* and its client */
};

static bool
is_within(int family, const uint8_t *bytes, const char *start, unsigned bits)
{
	uint8_t first[sizeof(struct in6_addr)];
	unsigned whole = bits / 8, rest = bits % 8;

	return inet_pton(family, start, first) == 1 && memcmp(bytes, first, whole) == 0 &&
	       (rest == 0 || (bytes[whole] ^ first[whole]) >> (8 - rest) == 0);
}

static const char *
range_refusal(int family, const uint8_t *bytes, bool pinned)
{
	FOR_EACH(range, ranges)
		if (is_within(family, bytes, range->start, range->bits))
			return range->always || !pinned ? range->kind : NULL;
	return "reserved";
}

static const char *
carried_refusal(const uint8_t *bytes, bool pinned)
{
	FOR_EACH(carrier, carriers) {
		uint8_t carried[4];
		const char *kind;

		if (!is_within(AF_INET6, bytes, carrier->start, carrier->bits))
			continue;
		for (size_t i = 0; i < sizeof(carried); i++)
			carried[i] = bytes[carrier->at[i]] ^ carrier->inverted;
		kind = range_refusal(AF_INET, carried, pinned);
		if (kind)
			return kind;
	}
	return NULL;
}

const char *
address_refusal(const struct sockaddr *address, bool pinned)
{
	const struct sockaddr_in *four = (const void *)address;
	const struct sockaddr_in6 *six = (const void *)address;

	if (address->sa_family == AF_INET)
		return range_refusal(AF_INET, (const uint8_t *)&four->sin_addr, pinned);
	if (address->sa_family != AF_INET6)
		return "non-IP";
	return range_refusal(AF_INET6, six->sin6_addr.s6_addr, pinned)
		       ?: carried_refusal(six->sin6_addr.s6_addr, pinned);
}
