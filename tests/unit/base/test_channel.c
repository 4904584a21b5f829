/* base/channel.h */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"

enum {
	TEXT,
	FILES
};

static void
carry_text(struct wire *wire, void *text)
{
	wire_text(wire, text);
}

static const struct message_type types[] = { [TEXT] = { carry_text }, [FILES] = { NULL, 3 } };
static const struct protocol protocol = PROTOCOL(types, 8);

static int ours, theirs;
static struct message message;
static const char *text;

static int
open_channel(UNUSED void **state)
{
	return channel_pair(&ours, &theirs);
}

static int
close_channel(UNUSED void **state)
{
	message_free(&message);
	fd_close(&ours);
	fd_close(&theirs);
	return 0;
}

static int
receive(void)
{
	return channel_receive(ours, &protocol, &message, &text, 0);
}

static void
messages_come_one_at_a_time_and_then_the_end(UNUSED void **state)
{
	const char *sent[] = { "one", "longest" }, *too_long = "too long";

	assert_int_equal(channel_send(theirs, &protocol, TEXT, &too_long, NULL), -EMSGSIZE);
	FOR_EACH(each, sent)
		assert_int_equal(channel_send(theirs, &protocol, TEXT, each, NULL), 0);
	fd_close(&theirs);
	FOR_EACH(each, sent) {
		assert_int_equal(receive(), 0);
		assert_string_equal(text, *each);
		message_free(&message);
	}
	assert_int_equal(receive(), -EPIPE);
	assert_int_equal(channel_send(ours, &protocol, TEXT, sent, NULL), -EPIPE);
}

static void
half_a_message_does_not_block(UNUSED void **state)
{
	AUTO_BUFFER struct buffer bytes = { .limit = 64 };
	const char *sent = "slow";

	assert_int_equal(channel_encode(&protocol, TEXT, &sent, &bytes), 0);
	for (size_t i = 0; i < buffer_length(&bytes); i++) {
		assert_int_equal(receive(), -EAGAIN);
		assert_int_equal(write(theirs, buffer_bytes(&bytes) + i, 1), 1);
	}
	assert_int_equal(receive(), 0);
	assert_string_equal(text, sent);
}

static void
descriptors_keep_their_slots_and_go_with_the_message(UNUSED void **state)
{
	int ends[2];

	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	assert_int_equal(channel_send(theirs, &protocol, FILES, NULL, (int[]){ -1, ends[1], -1 }),
			 0);
	close(ends[1]);
	assert_int_equal(receive(), 0);
	assert_true(message.type == FILES && message.fds[0] == -1 && message.fds[2] == -1);
	assert_int_equal(fcntl(message.fds[1], F_GETFD), FD_CLOEXEC);
	assert_int_equal(read(ends[0], &(char){ 0 }, 1), -1);
	message_free(&message);
	assert_int_equal(read(ends[0], &(char){ 0 }, 1), 0);
	close(ends[0]);
}

static void
malformed_messages_are_refused(void **state)
{
	const struct {
		struct channel_header header;
		char fields[4];
		int status;
	} cases[] = {
		{ { CHANNEL_MAGIC, TEXT, 4, 0 }, "abc", 0 },
		{ { CHANNEL_MAGIC + 1, TEXT, 4, 0 }, "abc", -EPROTO },
		{ { CHANNEL_MAGIC, TEXT, 9, 0 }, "abc", -EMSGSIZE },
		{ { CHANNEL_MAGIC, COUNT_OF(types), 4, 0 }, "abc", -EBADMSG },
		{ { CHANNEL_MAGIC, TEXT, 3, 0 }, "abc", -EBADMSG }, /* the text has no end */
		{ { CHANNEL_MAGIC, TEXT, 4, 0 }, "a", -EBADMSG },   /* bytes are left over */
		{ { CHANNEL_MAGIC, FILES, 0, 1 }, "", -EBADMSG },   /* no descriptor comes */
	};

	FOR_EACH(each, cases) {
		assert_int_equal(fd_write_all(theirs, &each->header, sizeof(each->header)), 0);
		assert_int_equal(fd_write_all(theirs, each->fields, sizeof(each->fields)), 0);
		assert_int_equal(receive(), each->status);
		close_channel(state);
		assert_int_equal(open_channel(state), 0);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_channel, close_channel)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(messages_come_one_at_a_time_and_then_the_end),
		TEST(half_a_message_does_not_block),
		TEST(descriptors_keep_their_slots_and_go_with_the_message),
		TEST(malformed_messages_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
