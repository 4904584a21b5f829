/* Both ends are ours: the side that faces sandboxes stands in for an origin. */
#include "tests/unit/netproxy/tls/scratch.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "netproxy/tls/context.h"

#define OTHER_AUTHORITY "other/" AUTHORITY_CERTIFICATE

struct pair {
	int fds[2];
	struct tls *client, *server;
};

static struct tls_context *context;

static int
set_up(void **unused)
{
	AUTO_CLOSE int other = -1;

	TRY(make_scratch(unused));
	TRY(mkdir("other", 0700));
	other = open("other", O_PATH | O_CLOEXEC);
	TRY(tls_make_authority(other));
	TRY(tls_make_authority(state));
	return tls_context_create(state, &context);
}

static int
tear_down(void **unused)
{
	tls_context_free(context);
	return remove_scratch(unused);
}

static struct pair
open_pair(const char *host, const char *ca_file)
{
	struct pair pair;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.fds), 0);
	assert_int_equal(tls_connect(context, pair.fds[0], host, ca_file, &pair.client), 0);
	assert_int_equal(tls_accept(context, pair.fds[1], NULL, &pair.server), 0);
	return pair;
}

static void
close_pair(struct pair pair)
{
	tls_close(pair.client, false);
	tls_close(pair.server, false);
	FOR_EACH(fd, pair.fds)
		fd_close(fd);
}

/* Returns how it went for the client. */
static int
shake(struct pair pair)
{
	int code;

	while ((code = tls_handshake(pair.client)) == TLS_WANT_READ) {
		int server = tls_handshake(pair.server);

		assert_true(server == 0 || server == TLS_WANT_READ);
	}
	if (code == 0)
		assert_int_equal(tls_handshake(pair.server), 0);
	return code;
}

static struct pair
connected(const char *host)
{
	struct pair pair = open_pair(host, AUTHORITY_CERTIFICATE);

	assert_int_equal(shake(pair), 0);
	return pair;
}

static void
assert_refused(const char *host, const char *ca_file, const char *words)
{
	struct pair pair = open_pair(host, ca_file);

	assert_int_equal(shake(pair), -EKEYREJECTED);
	assert_said(words);
	assert_said(host);
	close_pair(pair);
}

/* Makes the server show, when asked for `host`, a certificate for `named`. */
static void
plant_leaf(const char *host, const char *named, mbedtls_pk_context *signer, int days)
{
	struct tls_leaf *leaf = &context->leaves[context->leaf_count++];
	struct certificate_request request = { signer, &context->leaf_key, named,
					       time(NULL) + days * CERTIFICATE_DAY };

	snprintf(leaf->host, sizeof(leaf->host), "%s", host);
	leaf->issued = time(NULL);
	assert_int_equal(certificate_issue(&request, &leaf->certificate), 0);
}

static void
an_orderly_end_differs_from_a_cut(UNUSED void **unused)
{
	struct pair pair = connected("A.Test."), cut = connected("a.test");
	char bytes[8];

	assert_non_null(strstr(mbedtls_ssl_get_ciphersuite(&pair.client->ssl), "CHACHA20"));
	assert_string_equal(mbedtls_ssl_get_alpn_protocol(&pair.client->ssl), "http/1.1");
	assert_int_equal(tls_read(pair.client, bytes, sizeof(bytes)), TLS_WANT_READ);
	assert_int_equal(tls_write(pair.server, "hi", 2), 2);
	tls_close(TAKE(pair.server), true);
	assert_int_equal(tls_read(pair.client, bytes, sizeof(bytes)), 2);
	assert_int_equal(tls_read(pair.client, bytes, sizeof(bytes)), 0);

	tls_close(TAKE(cut.server), false);
	fd_close(&cut.fds[1]);
	assert_int_equal(tls_read(cut.client, bytes, sizeof(bytes)), -ECONNRESET);
	assert_int_equal(tls_write(cut.client, "hi", 2), -EPIPE); /* and no signal */
	close_pair(pair);
	close_pair(cut);
}

static void
a_peer_that_has_only_stopped_sending_still_hears(UNUSED void **unused)
{
	struct pair pair = connected("a.test");
	char bytes[8];

	shutdown(pair.fds[0], SHUT_WR);
	assert_int_equal(tls_read(pair.server, bytes, sizeof(bytes)), -ECONNRESET);
	assert_int_equal(tls_write_empty(pair.server), 0);
	assert_int_equal(tls_write(pair.server, "hi", 2), 2);
	assert_int_equal(tls_read(pair.client, bytes, sizeof(bytes)), 2);
	fd_close(&pair.fds[0]);
	assert_int_equal(tls_write_empty(pair.server), -EPIPE);
	close_pair(pair);
}

static void
a_bad_certificate_is_named(UNUSED void **unused)
{
	plant_leaf("old.test", "old.test", &context->authority, -1);
	plant_leaf("wrong.test", "b.test", &context->authority, 1);
	assert_refused("old.test", AUTHORITY_CERTIFICATE, "expired");
	assert_refused("wrong.test", AUTHORITY_CERTIFICATE, "wrongly named");
	assert_refused("a.test", OTHER_AUTHORITY, "unknown authority");
	assert_refused("a.test", NULL, "unknown authority");
}

/* With no SNI, the server shows the certificate for `shown`. */
static int
shake_by_address(const char *address, const char *shown)
{
	struct pair pair = open_pair(address, AUTHORITY_CERTIFICATE);
	struct tls_hello hello;
	char bytes[2048];
	ssize_t length;
	int code;

	tls_close(pair.server, false);
	assert_int_equal(tls_accept(context, pair.fds[1], shown, &pair.server), 0);
	assert_int_equal(tls_handshake(pair.client), TLS_WANT_READ);
	length = recv(pair.fds[1], bytes, sizeof(bytes), MSG_PEEK);
	assert_int_equal(tls_read_hello(bytes, length, &hello), 0);
	assert_string_equal(hello.name, "");
	code = shake(pair);
	close_pair(pair);
	return code;
}

static void
an_address_is_verified_and_is_no_sni(UNUSED void **unused)
{
	/* The last two begin with the address's four bytes, or are a name that matches its text. */
	const char *others[] = { "192.0.2.2", "a.test", "c000:201::", "wild.test" };

	plant_leaf("wild.test", "*.0.2.1", &context->authority, 1);
	FOR_EACH(other, others) {
		assert_int_equal(shake_by_address("192.0.2.1", *other), -EKEYREJECTED);
		assert_said("not among its IP addresses");
	}
	assert_int_equal(shake_by_address("192.0.2.1", "192.0.2.1"), 0);
	assert_int_equal(shake_by_address("2001:db8::1", "2001:db8::2"), -EKEYREJECTED);
	assert_int_equal(shake_by_address("2001:db8::1", "2001:db8::1"), 0);
}

static void
name_constraints_hold_for_an_address(UNUSED void **unused)
{
	/* Extensions: just name constraints, which permit 192.0.2.0/25. */
	unsigned char der[] = "\x30\x19\x30\x17\x06\x03\x55\x1d\x1e\x04\x10\x30\x0e"
			      "\xa0\x0c\x30\x0a\x87\x08\xc0\x00\x02\x00\xff\xff\xff\x80";
	mbedtls_x509_crt authority = { .v3_ext = { .p = der, .len = sizeof(der) - 1 } };
	struct verify_notes notes = { 0 };

	assert_false(verify_certificate(&authority, 1, "192.0.2.127", &notes));
	assert_false(verify_certificate(&authority, 1, "a.test", &notes));
	assert_true(verify_certificate(&authority, 1, "192.0.2.128", &notes));
	assert_true(verify_certificate(&authority, 1, "c000:201::", &notes));
	der[13] = 0xa1; /* now they exclude it */
	assert_true(verify_certificate(&authority, 1, "192.0.2.127", &notes));
	assert_false(verify_certificate(&authority, 1, "192.0.2.128", &notes));
	while (--authority.v3_ext.len > 0)
		assert_true(verify_certificate(&authority, 1, "192.0.2.128", &notes));
}

static void
a_session_is_resumed_only_for_its_name_and_roots(UNUSED void **unused)
{
	struct pair first = connected("a.test"), again = connected("a.test");

	assert_true(first.client->saw_certificate);
	assert_int_equal(again.client->saw_certificate, library_has_tls13());
	plant_leaf("b.test", "a.test", &context->authority, 1);
	assert_refused("b.test", AUTHORITY_CERTIFICATE, "wrongly named");
	assert_refused("a.test", OTHER_AUTHORITY, "unknown authority");
	close_pair(first);
	close_pair(again);
}

static void
unreadable_roots_are_named(UNUSED void **unused)
{
	struct tls *tls;

	assert_null(context->trusts);
	assert_int_equal(tls_connect(context, -1, "a.test", "missing.pem", &tls), -ENOENT);
	assert_said("missing.pem");
	assert_int_equal(tls_connect(context, -1, "a.test", KEY, &tls), -EBADMSG);
	assert_int_equal(tls_connect(context, -1, "a b", AUTHORITY_CERTIFICATE, &tls), -EINVAL);
}

static void
assert_reply_fails(const char *reply, size_t length, const char *words)
{
	struct pair pair = open_pair("a.test", AUTHORITY_CERTIFICATE);

	assert_int_equal(tls_handshake(pair.client), TLS_WANT_READ);
	assert_int_equal(write(pair.fds[1], reply, length), length);
	shutdown(pair.fds[1], SHUT_WR);
	assert_true(tls_handshake(pair.client) < 0);
	assert_said(words);
	close_pair(pair);
}

static void
other_failures_say_which(UNUSED void **unused)
{
	assert_reply_fails("", 0, "closed the connection");
	assert_reply_fails("HTTP/1.1 400 No\r\n", 17, "not TLS");
	assert_reply_fails("\x15\3\3\0\2\2\x46", 7, library_has_tls13() ? "tunnel" : "TLS 1.3");
}

static void
the_cache_of_leaves_has_a_bound(UNUSED void **unused)
{
	struct pair waiting = open_pair("a.test", AUTHORITY_CERTIFICATE);
	struct tls *tls;
	char host[32];

	for (int i = 0; i < 2 * (TLS_LEAVES_MAX + 1); i++) {
		snprintf(host, sizeof(host), "%d.test", i / 2);
		assert_int_equal(tls_accept(context, -1, host, &tls), 0);
		tls_close(tls, false);
	}
	assert_int_equal(context->leaf_count, TLS_LEAVES_MAX + 2);
	assert_int_equal(shake(waiting), 0);
	close_pair(waiting);
}

/* Small sockets leave records half sent and half read. */
static void
crowded_sessions_lose_nothing(UNUSED void **unused)
{
	static unsigned char data[100000], got[sizeof(data)];
	struct {
		struct pair pair;
		size_t sent, received;
	} flows[8] = { 0 };
	size_t done = 0, waits = 0;
	int small = 4096;

	library_random(NULL, data, sizeof(data));
	FOR_EACH(flow, flows) {
		flow->pair = connected("a.test");
		setsockopt(flow->pair.fds[1], SOL_SOCKET, SO_SNDBUF, &small, sizeof(small));
	}
	for (size_t round = 1; done < COUNT_OF(flows) * sizeof(data); round++) {
		assert_true(round < 1000);
		FOR_EACH(flow, flows) {
			size_t offered = MIN(sizeof(data) - flow->sent, round * 3000);
			ssize_t moved = tls_write(flow->pair.server, data + flow->sent, offered);

			assert_true(moved >= 0 || moved == TLS_WANT_WRITE);
			waits += moved < 0;
			flow->sent += MAX(moved, 0);
			moved = tls_read(flow->pair.client, got, 5000);
			if (moved == TLS_WANT_READ)
				continue;
			assert_in_range(moved, 1, sizeof(data) - flow->received);
			assert_memory_equal(got, data + flow->received, moved);
			flow->received += moved;
			done += moved;
		}
	}
	assert_true(waits > 0);
	FOR_EACH(flow, flows)
		close_pair(flow->pair);
}

static void
a_hello_is_read_once_it_is_whole(UNUSED void **unused)
{
	struct pair pair = open_pair("a.test", AUTHORITY_CERTIFICATE);
	struct tls_hello hello;
	char bytes[2048], *place;
	ssize_t length;

	assert_int_equal(tls_handshake(pair.client), TLS_WANT_READ);
	length = read(pair.fds[1], bytes, sizeof(bytes));
	for (ssize_t part = 0; part < length; part++)
		assert_int_equal(tls_read_hello(bytes, part, &hello), -EAGAIN);
	assert_int_equal(tls_read_hello(bytes, length, &hello), 0);
	assert_string_equal(hello.name, "a.test");
	assert_false(hello.only_http2);

	place = must(memmem(bytes, length, "\10http/1.1", 9));
	memmove(place, "\2h2\5other", 9);
	assert_int_equal(tls_read_hello(bytes, length, &hello), 0);
	assert_true(hello.only_http2);
	place = must(memmem(bytes, length, "a.test", 6));
	place[1] = '\0';
	assert_int_equal(tls_read_hello(bytes, length, &hello), -EBADMSG);
	assert_int_equal(tls_read_hello("G", 1, &hello), -EBADMSG);
	assert_int_equal(tls_read_hello("\26\3\1\0\4\1\1\0\0", 9, &hello), -EBADMSG);
	close_pair(pair);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_orderly_end_differs_from_a_cut),
		TEST(a_peer_that_has_only_stopped_sending_still_hears),
		TEST(a_bad_certificate_is_named),
		TEST(an_address_is_verified_and_is_no_sni),
		TEST(name_constraints_hold_for_an_address),
		TEST(a_session_is_resumed_only_for_its_name_and_roots),
		TEST(unreadable_roots_are_named),
		TEST(other_failures_say_which),
		TEST(the_cache_of_leaves_has_a_bound),
		TEST(crowded_sessions_lose_nothing),
		TEST(a_hello_is_read_once_it_is_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
