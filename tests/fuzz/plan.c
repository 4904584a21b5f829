/*
 * The builder's decoder. An input is one byte, which says how many descriptors come along, and
 * then all that a caller sends before it hangs up. Prints how many inputs were accepted.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bwrap/plan.h"
#include "tests/fuzz/fuzz.h"

/* What the engine takes for granted. Writing the request out again also reads every string of it.
 */
static void
check_accepted(unsigned type, const struct request_fields *fields, const uint8_t *body)
{
	AUTO_BUFFER struct buffer again = { .limit = LAUNCHER_BYTES_MAX };
	const struct command_plan *command = &fields->command;

	REQUIRE(type != REQUEST_CREATE || !fields->plan.workdir || fields->plan.workdir[0] == '/');
	REQUIRE(!command->argv.items || !command->argv.items[command->argv.count]);
	REQUIRE(!command->environment.items ||
		!command->environment.items[command->environment.count]);
	FOR_EACH_IN(mount, fields->plan.mounts)
		REQUIRE(mount->kind < PLAN_MOUNT_KIND_COUNT && mount->target[0] == '/');

	REQUIRE(channel_encode(&launcher_requests, type, fields, &again) == 0);
	buffer_drop(&again, sizeof(struct channel_header));
	REQUIRE(memcmp(buffer_bytes(&again), body, buffer_length(&again)) == 0);
	accepted++;
}

static void
decode(int socket, const uint8_t *sent)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct request_fields fields = { 0 };
	const void *data = NULL;

	if (channel_receive(socket, &launcher_requests, &message, &fields, 0) < 0)
		return;
	check_accepted(message.type, &fields, sent + sizeof(struct channel_header));
	if (fields.has_engine_data && bwrap_receive(socket, &fields.plan, &data) == 0)
		FOR_EACH_IN(step, ((const struct bwrap_plan *)data)->steps)
			REQUIRE(step->kind < STEP_KIND_COUNT && step->target[0] == '/');
	if (data)
		bwrap_release(data);
	plan_free(&fields.plan);
}

static void
send_with_copies(int socket, const uint8_t *bytes, size_t length, int fd, size_t copies)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE((CHANNEL_FDS_MAX + 1) * sizeof(int))] = "";
	struct cmsghdr *header = (struct cmsghdr *)control;
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)bytes, length },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_SPACE(copies * sizeof(int)) };

	*header = (struct cmsghdr){ CMSG_LEN(copies * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	for (size_t i = 0; i < copies; i++)
		memcpy(CMSG_DATA(header) + i * sizeof(int), &fd, sizeof(int));
	REQUIRE(sendmsg(socket, &message, 0) == (ssize_t)length);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int ends[2], witness[2];
	char byte;

	if (size == 0)
		return 0;
	REQUIRE(pipe2(witness, O_CLOEXEC | O_NONBLOCK) == 0);
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
	send_with_copies(ends[1], data + 1, size - 1, witness[1], data[0] % (CHANNEL_FDS_MAX + 2U));
	close(ends[1]);
	close(witness[1]);
	decode(ends[0], data + 1);
	close(ends[0]);

	/* The pipe ends only if no descriptor that came along is left open. */
	REQUIRE(read(witness[0], &byte, 1) == 0);
	close(witness[0]);
	return 0;
}
