/* The proxy's handlers on a socket pair. The test stands in for the log and the supervisor. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "netproxy/rules/budget.h"
#include "netproxy/server/greeting.h"
#include "netproxy/server/handlers.h"

struct server server;
static struct plan_egress grant = { .grant = "test", .requests = 100, .bytes = 1 << 20 };
static json_t *logged;
static json_int_t question;
static int client, origin;

int
server_log(const char *event UNUSED, json_t *fields)
{
	json_decref(logged);
	logged = json_incref(fields);
	return 0;
}

int
supervisor_send(enum proxy_report type UNUSED, const char *text UNUSED)
{
	return 0;
}

int
supervisor_send_json(enum proxy_report type UNUSED, const json_t *fields)
{
	question = json_integer_value(json_object_get(fields, "id"));
	return 0;
}

static void
await(int fd)
{
	for (int i = 0; i < 5000 && recv(fd, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) < 0; i++) {
		uv_run(uv_default_loop(), UV_RUN_NOWAIT);
		usleep(1000);
	}
}

static void
expect(int fd, const char *part)
{
	char text[4096] = "";

	await(fd);
	if (recv(fd, text, sizeof(text) - 1, MSG_DONTWAIT) <= 0 || !strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void
put(int fd, const char *text)
{
	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

/* Returns the proxy's end. */
static int
client_sends(const char *text)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	client = ends[0];
	put(client, text);
	return ends[1];
}

static void
expect_refusal(const char *status, const char *reason)
{
	expect(client, status);
	assert_string_equal(json_string_value(json_object_get(logged, "reason")), reason);
}

static void
only_tls_may_follow_a_connect(void **state UNUSED)
{
	greeting_accept(client_sends("CONNECT a.test:443 HTTP/1.1\r\n\r\n"), NULL);
	expect(client, "200 OK");
	put(client, "GET / HTTP/1.1\r\n\r\n");
	expect_refusal("403", "scheme");
}

static void
a_connection_outlives_a_refused_request(void **state UNUSED)
{
	greeting_accept(client_sends("GET https://b.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n"), NULL);
	expect_refusal("403", "host");
	put(client, "GET https://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n");
	expect_refusal("403", "mismatch");
}

static void
too_many_denials_close_the_way_out_until_their_period_ends(void **state UNUSED)
{
	static const char connect[] = "CONNECT a.test:443 HTTP/1.1\r\n\r\n";

	exchanges_denied()->all = SERVER_DENIALS_MAX;
	greeting_accept(client_sends(connect), NULL);
	await(client);
	assert_int_equal(recv(client, &(char){ 0 }, 1, MSG_DONTWAIT), 0);
	assert_true(server.denials.until <=
		    clock_deadline(SERVER_DENIALS_MINUTES * UINT64_C(60000)));

	server.denials.until = clock_now_ms();
	greeting_accept(client_sends(connect), NULL);
	expect(client, "200 OK");
	close(client);
}

static void
refuse_one(const char *status)
{
	greeting_accept(client_sends("GET https://b.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n"), NULL);
	expect(client, status);
	close(client);
}

static void
denials_are_logged_again_in_the_next_period(void **state UNUSED)
{
	exchanges_denied()->logged.written = AUDIT_DENIAL_BYTES;
	json_decref(TAKE(logged));
	refuse_one("403");
	assert_null(logged);

	server.denials.until = clock_now_ms();
	exchanges_denied();
	assert_int_equal(json_integer_value(json_object_get(logged, "count")), 1);
	refuse_one("403");
	assert_string_equal(json_get_text(logged, "reason"), "host");
}

static void
a_mended_log_is_noticed_after_a_flood_of_denials(void **state UNUSED)
{
	exchanges_denied()->logged.written = AUDIT_DENIAL_BYTES;
	server.audit_broken = true;
	refuse_one("403");
	assert_false(server.audit_broken);
	exchanges_end_period();
}

static void
a_call_gets_the_supervisors_answer(void **state UNUSED)
{
	AUTO_JSON json_t *answer = NULL;

	greeting_accept(
		client_sends("POST osabox://call/echo HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"),
		NULL);
	answer = json_pack("{sI ss}", "id", question, "result", "done");
	connection_answer(answer);
	expect(client, "\r\n\r\n\"done\"\n");
}

static void
a_tunnel_passes_and_counts_bytes(void **state UNUSED)
{
	struct connection *connection = connection_open(client_sends("ping"));
	int peer;

	connection->exchange = (struct exchange){ .method = "CONNECT",
						  .target = { "a.test", 443 },
						  .grant = &grant };
	tunnel_start(connection);
	connection_advance(connection);
	peer = accept(origin, NULL, NULL);
	expect(peer, "ping");
	put(peer, "pong!");
	expect(client, "pong!");
	connections_stop();
	assert_int_equal(json_integer_value(json_object_get(logged, "bytes")), 9);
	close(peer);
}

static int
set_up(void **state UNUSED)
{
	static struct budget *budget;
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	struct arena *arena = &server.plan.arena;

	origin = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(origin, (struct sockaddr *)&address, size) < 0 || listen(origin, 1) < 0 ||
	    getsockname(origin, (struct sockaddr *)&address, &size) < 0)
		return -1;
	strings_add(arena, &grant.allow, "a.test");
	strings_add(arena, &grant.capabilities, "echo");
	strings_add(arena, &grant.resolve,
		    arena_printf(arena, "a.test=127.0.0.1:%u", ntohs(address.sin_port)));
	server.plan.egress.items = &grant;
	server.plan.egress.count = 1;
	server.budgets = &budget;
	connections_start();
	return budget_open(-1, getuid(), NULL, &grant, &budget);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_tls_may_follow_a_connect),
		cmocka_unit_test(a_connection_outlives_a_refused_request),
		cmocka_unit_test(too_many_denials_close_the_way_out_until_their_period_ends),
		cmocka_unit_test(denials_are_logged_again_in_the_next_period),
		cmocka_unit_test(a_mended_log_is_noticed_after_a_flood_of_denials),
		cmocka_unit_test(a_call_gets_the_supervisors_answer),
		cmocka_unit_test(a_tunnel_passes_and_counts_bytes),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
