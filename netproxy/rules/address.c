/* Which addresses may be dialled. The ranges are those of IANA's special-purpose registries. */
#include <arpa/inet.h>

#include "netproxy/rules/rules.h"

#define METADATA "cloud metadata"

struct range {
	const char *start;
	unsigned bits;
	bool always;      /* refused even when it is pinned */
	const char *kind; /* NULL for public addresses */
};

/* The first that fits decides. */
static const struct range ranges[] = {
	{ "169.254.169.254", 32, true, METADATA },     /* most clouds */
	{ "100.100.100.200", 32, true, METADATA },     /* Alibaba */
	{ "100.96.0.96", 32, true, METADATA },         /* Volcano Engine */
	{ "100.80.80.80", 32, true, METADATA },        /* UCloud */
	{ "168.63.129.16", 32, true, METADATA },       /* Azure's host, in a public range */
	{ "192.0.0.192", 32, true, METADATA },         /* Oracle */
	{ "fd00:ec2::", 32, true, METADATA },          /* AWS */
	{ "fd20:ce::254", 128, true, METADATA },       /* Google */
	{ "fd00:c1::a9fe:a9fe", 128, true, METADATA }, /* Oracle */
	{ "fd00:100::100:200", 128, true, METADATA },  /* Alibaba */
	{ "fd00:42::42", 128, true, METADATA },        /* Scaleway */
	{ "fd00:a9fe:a9fe::1", 128, true, METADATA },  /* Akamai */
	{ "169.254.0.0", 16, true, "link-local" },
	{ "fe80::", 10, true, "link-local" },

	{ "0.0.0.0", 8, false, "unspecified" },
	{ "10.0.0.0", 8, false, "private" },
	{ "100.64.0.0", 10, false, "private" },
	{ "127.0.0.0", 8, false, "loopback" },
	{ "172.16.0.0", 12, false, "private" },
	{ "192.0.0.0", 24, false, "reserved" },
	{ "192.0.2.0", 24, false, "reserved" },
	{ "192.88.99.0", 24, false, "reserved" },
	{ "192.168.0.0", 16, false, "private" },
	{ "198.18.0.0", 15, false, "reserved" },
	{ "198.51.100.0", 24, false, "reserved" },
	{ "203.0.113.0", 24, false, "reserved" },
	{ "224.0.0.0", 4, false, "multicast" },
	{ "240.0.0.0", 4, false, "reserved" },
	{ "0.0.0.0", 0, false, NULL },

	{ "::", 128, false, "unspecified" },
	{ "::1", 128, false, "loopback" },
	{ "fc00::", 7, false, "private" },
	{ "fec0::", 10, false, "private" },
	{ "ff00::", 8, false, "multicast" },
	{ "2001::", 23, false, "reserved" },
	{ "2001:db8::", 32, false, "reserved" },
	{ "3fff::", 20, false, "reserved" },
	{ "::ffff:0:0", 96, false, NULL },
	{ "64:ff9b::", 96, false, NULL },
	{ "2000::", 3, false, NULL },
	{ "::", 0, false, "reserved" },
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
