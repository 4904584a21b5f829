#include "launcher/builder/protocol.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "launcher/custom/custom.h"
#include "plan/wire.h"

#define LARGEST_LIMIT (UINT64_C(1) << 53)

int
frame_send(int socket, enum frame_kind kind, const void *body, size_t length,
	   const struct message_fds *fds)
{
	const struct frame_header header = { FRAME_MAGIC, kind, (uint32_t)length };
	AUTO_BUFFER struct buffer whole = { .limit = sizeof(header) + FRAME_BYTES_MAX };

	TRY(buffer_add(&whole, &header, sizeof(header)));
	TRY(buffer_add(&whole, body, length));
	return message_send(socket, buffer_bytes(&whole), buffer_length(&whole), fds);
}

/* Reads until the body holds `length` bytes. */
static int
fill(int socket, struct frame *frame, size_t length, uint64_t deadline)
{
	while (buffer_length(&frame->body) < length) {
		char chunk[8192];
		size_t wanted = MIN(sizeof(chunk), length - buffer_length(&frame->body));
		ssize_t got = message_receive(socket, chunk, wanted, &frame->fds, MSG_DONTWAIT);

		if (got == -EAGAIN && poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1,
					   clock_timeout(deadline)) == 0)
			return error_set(-ETIMEDOUT, "a message did not arrive whole in %d s.",
					 FRAME_PATIENCE_MS / 1000);
		if (got == 0 || got == -ECONNRESET)
			return error_set(-EPIPE,
					 "the connection ended before a whole message came.");
		if (got < 0 && got != -EAGAIN)
			return error_set((int)got, "cannot read a message: %m.");
		if (got > 0)
			TRY(buffer_add(&frame->body, chunk, got));
	}
	return 0;
}

int
frame_receive(int socket, struct frame *frame)
{
	uint64_t deadline = clock_now_ms() + FRAME_PATIENCE_MS;
	struct frame_header header;

	frame->body.limit = FRAME_BYTES_MAX;
	TRY(fill(socket, frame, sizeof(header), deadline));
	memcpy(&header, buffer_bytes(&frame->body), sizeof(header));
	if (header.magic != FRAME_MAGIC)
		return error_set(-EPROTO, "the client and the helper are not of the same version. "
					  "Install both from one release.");
	if (header.length > FRAME_BYTES_MAX)
		return error_set(-EMSGSIZE, "a message may have %d bytes at most.",
				 FRAME_BYTES_MAX);
	buffer_drop(&frame->body, sizeof(header));
	frame->kind = header.kind;
	return fill(socket, frame, header.length, deadline);
}

bool
frame_is(struct frame *frame, enum frame_kind kind, void *body, size_t length)
{
	return frame->kind == kind && buffer_length(&frame->body) == length &&
	       buffer_take(&frame->body, body, length) == 0;
}

void
frame_free(struct frame *frame)
{
	buffer_free(&frame->body);
	message_fds_close(&frame->fds);
}

static int
carry(struct wire *wire, struct plan *plan, struct heritage *heritage, uint32_t *streams)
{
	wire_u32(wire, streams, (1 << COUNT_OF(heritage->streams)) - 1);
	wire_heritage(wire, heritage);
	wire_plan(wire, plan);
	return wire_finish(wire);
}

int
protocol_write_plan(const struct plan *plan, const struct heritage *heritage, struct frame *frame)
{
	struct heritage heritage_copy = *heritage;
	struct plan plan_copy = *plan;
	uint32_t streams =
		message_fds_pack(&frame->fds, heritage->streams, COUNT_OF(heritage->streams));

	frame->body.limit = FRAME_BYTES_MAX;
	if (carry(&(struct wire){ .buffer = &frame->body }, &plan_copy, &heritage_copy, &streams) <
	    0)
		return error_set(-EMSGSIZE,
				 "the command, its environment and its mounts are too much for "
				 "the helper, which takes %d bytes.",
				 FRAME_BYTES_MAX);
	return 0;
}

int
protocol_read_plan(struct frame *frame, enum frame_kind kind, struct plan *plan,
		   struct heritage *heritage)
{
	struct wire wire = { .buffer = &frame->body, .arena = &plan->arena };
	uint32_t streams = 0;

	if (frame->kind != kind || carry(&wire, plan, heritage, &streams) < 0 ||
	    (size_t)__builtin_popcount(streams) != frame->fds.count)
		return error_set(-EBADMSG, "the plan is malformed.");
	FOR_EACH(limit, plan->limits)
		if (*limit == 0 || (*limit > LARGEST_LIMIT && *limit != LIMIT_NONE))
			return error_set(-EBADMSG,
					 "the plan is malformed: a limit is out of range.");
	if (plan->engine != PLAN_ENGINE_NATIVE || plan->rung < 1 || plan->rung > 2)
		return error_set(-EPERM,
				 "the helper builds only native sandboxes, of rung 1 or 2.");
	FOR_EACH_IN(number, heritage->numbers)
		if (*number <= 2 || !plan->custom ||
		    heritage->numbers.count > FRAME_DESCRIPTORS_MAX)
			return error_set(-EBADMSG, "the helper passes on %d descriptors at most.",
					 FRAME_DESCRIPTORS_MAX);
	if (plan->custom)
		TRY(custom_check_for_helper(plan));
	message_fds_unpack(&frame->fds, streams, heritage->streams, COUNT_OF(heritage->streams));
	return 0;
}

void
protocol_send_descriptors(int socket, const struct heritage *heritage)
{
	struct message_fds fds = { 0 };

	FOR_EACH_IN(fd, heritage->numbers) {
		fds.items[fds.count++] = *fd;
		if (fds.count < MESSAGE_FDS_MAX &&
		    fd + 1 < heritage->numbers.items + heritage->numbers.count)
			continue;
		frame_send(socket, FRAME_DESCRIPTORS, NULL, 0, &fds);
		fds.count = 0;
	}
}

int
protocol_receive_descriptors(int socket, struct arena *arena, struct heritage *heritage)
{
	while (heritage->received.count < heritage->numbers.count) {
		AUTO_FRAME struct frame frame = { 0 };

		TRY(frame_receive(socket, &frame));
		if (frame.kind != FRAME_DESCRIPTORS || frame.fds.count == 0 ||
		    frame.fds.count > heritage->numbers.count - heritage->received.count)
			return error_set(-EBADMSG, "the plan's descriptors are malformed.");
		FOR_EACH_IN(fd, frame.fds)
			*ARENA_APPEND(arena, heritage->received) = *fd;
		frame.fds.count = 0;
	}
	return 0;
}
