/*
 * The builder's decoder. An input is one byte, which says how many descriptors come along, and
 * then all that a caller sends before it hangs up. Prints how many inputs were accepted.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/builder/protocol.h"
#include "tests/fuzz/fuzz.h"

/* What the engine takes for granted. Writing the plan out again also reads every string of it. */
static void
check_accepted(const struct plan *plan, const struct heritage *heritage, const uint8_t *body,
	       size_t length)
{
	struct frame again = { 0 };

	REQUIRE(plan->engine == PLAN_ENGINE_NATIVE && (plan->rung == 1 || plan->rung == 2));
	REQUIRE(plan->workdir[0] == '/' && (plan->custom || plan->chdir[0] == '/'));
	REQUIRE(!plan->argv.items || !plan->argv.items[plan->argv.count]);
	REQUIRE(!plan->environment.items || !plan->environment.items[plan->environment.count]);
	FOR_EACH_IN(mount, plan->mounts)
		REQUIRE(mount->kind < PLAN_MOUNT_KIND_COUNT && mount->target[0] == '/');

	REQUIRE(protocol_write_plan(plan, heritage, &again) == 0);
	REQUIRE(buffer_length(&again.body) == length);
	REQUIRE(memcmp(buffer_bytes(&again.body), body, length) == 0);
	buffer_free(&again.body);
	accepted++;
}

static void
decode(int socket, const uint8_t *sent)
{
	AUTO_FRAME struct frame frame = { 0 };
	struct heritage heritage;
	struct plan plan;
	size_t length;

	if (frame_receive(socket, &frame) < 0)
		return;
	length = buffer_length(&frame.body);
	plan_init(&plan);
	if (protocol_read_plan(&frame, FRAME_PLAN, &plan, &heritage) == 0) {
		check_accepted(&plan, &heritage, sent + sizeof(struct frame_header), length);
		FOR_EACH(stream, heritage.streams)
			fd_close(stream);
	}
	plan_free(&plan);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct message_fds fds = { 0 };
	int ends[2], witness[2];
	char byte;

	if (size == 0)
		return 0;
	REQUIRE(pipe2(witness, O_CLOEXEC | O_NONBLOCK) == 0);
	while (fds.count < data[0] % (MESSAGE_FDS_MAX + 1U))
		fds.items[fds.count++] = witness[1];
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
	REQUIRE(message_send(ends[1], data + 1, size - 1, &fds) == 0);
	close(ends[1]);
	close(witness[1]);
	decode(ends[0], data + 1);
	close(ends[0]);

	/* The pipe ends only if no descriptor that came along is left open. */
	REQUIRE(read(witness[0], &byte, 1) == 0);
	close(witness[0]);
	return 0;
}
