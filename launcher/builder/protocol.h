/*
 * The private protocol of the helper's launch socket. It carries one run at a time:
 *
 *     client                          builder
 *       PLAN, with the streams  ──►
 *                               ◄──   STARTED, with the run's descriptors; or REFUSED
 *       ORDER ...               ◄─►   STOPPED ...
 *                               ◄──   RESULT
 *
 * A run that is built ahead has the first two lines twice: for its model, with the streams, and
 * for its plan, which a DRAFT may precede. After a RESULT a young builder takes the next PLAN,
 * unless the last was custom.
 *
 * Each frame is a header and `length` bytes. The run ends when the connection does. If osaboxd
 * itself turns the caller away, it sends one line of JSON in place of any frame.
 */
#pragma once

#include "base/buffer.h"
#include "base/message.h"
#include "launcher/engine.h"

/* "OSB" and a version. Change it with any frame: a client and a builder may differ in age. */
#define FRAME_MAGIC UINT32_C(0x0242534f)

#define FRAME_BYTES_MAX (8 << 20)
#define FRAME_DESCRIPTORS_MAX 1024
#define FRAME_PATIENCE_MS 10000 /* for a plan, and for the rest of any frame that has begun */

/*
 * For so long a client may use a connection again. After twice that the builder refuses, and so
 * the helper gets to check the caller and read its ceilings anew.
 */
#define BUILDER_YOUTH_MS 1000

enum frame_kind {
	FRAME_PLAN,        /* see protocol_write_plan() */
	FRAME_ORDER,       /* struct order */
	FRAME_REFUSED,     /* a message */
	FRAME_STARTED,     /* struct frame_started */
	FRAME_STOPPED,     /* nothing */
	FRAME_RESULT,      /* struct result */
	FRAME_DESCRIPTORS, /* nothing; after a plan, until all that its heritage lists have come */
	FRAME_DRAFT,       /* like a plan, between a model and its plan; it has no answer */
};

struct frame_header {
	uint32_t magic, kind, length;
};

struct frame_started {
	struct launcher_offer offer;
	uint32_t present; /* a bit for each run_fd that is attached */
};

struct frame {
	enum frame_kind kind;
	struct buffer body;
	struct message_fds fds;
};

#define AUTO_FRAME __attribute__((cleanup(frame_free)))

int frame_send(int socket, enum frame_kind kind, const void *body, size_t length,
	       const struct message_fds *fds);

/*
 * Fills a zeroed frame. Waits FRAME_PATIENCE_MS at most. -EPIPE: the peer has gone.
 * -EPROTO: it is no frame of this version, and `body` holds what was read.
 */
int frame_receive(int socket, struct frame *frame);

/* Copies the body out, if the frame is of that kind and size. */
bool frame_is(struct frame *frame, enum frame_kind kind, void *body, size_t length);

void frame_free(struct frame *frame);

int protocol_write_plan(const struct plan *plan, const struct heritage *heritage,
			struct frame *frame);

/*
 * Takes bytes from anyone. Fills a plan that is fresh from plan_init(), and moves the streams from
 * the frame to `heritage`. Refuses a plan that would leave the command the builder's capabilities.
 */
int protocol_read_plan(struct frame *frame, enum frame_kind kind, struct plan *plan,
		       struct heritage *heritage);

/* The descriptors of a custom plan, beyond its streams. */
void protocol_send_descriptors(int socket, const struct heritage *heritage);
int protocol_receive_descriptors(int socket, struct arena *arena, struct heritage *heritage);
