#include "launcher/native/rest.h"

#include <sys/socket.h>

#include "base/error.h"
#include "base/message.h"
#include "plan/wire.h"

#define INSTALMENT_BYTES_MAX (32 << 10)

static int
carry(struct wire *wire, struct plan *plan, bool *last)
{
	wire_bool(wire, last);
	wire_plan(wire, plan);
	return wire_finish(wire);
}

int
rest_send(int channel, const struct plan *plan, size_t first, bool last)
{
	AUTO_BUFFER struct buffer bytes = { .limit = INSTALMENT_BYTES_MAX };
	struct plan rest = *plan;

	rest.mounts.items += first;
	rest.mounts.count -= first;
	if (!last)
		rest.argv = rest.environment = (struct strings){ 0 };
	TRY(carry(&(struct wire){ .buffer = &bytes }, &rest, &last));
	if (send(channel, buffer_bytes(&bytes), buffer_length(&bytes),
		 MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		return -errno;
	return 0;
}

int
rest_receive(int channel, struct plan *plan)
{
	AUTO_BUFFER struct buffer bytes = { .limit = INSTALMENT_BYTES_MAX };
	char message[INSTALMENT_BYTES_MAX];
	ssize_t length = message_receive(channel, message, sizeof(message), NULL, 0);
	__typeof__(plan->mounts) steps = plan->mounts;
	int status = length < 0 ? (int)length : buffer_add(&bytes, message, length);
	bool last = false;

	status = status
			 ?: carry(&(struct wire){ .buffer = &bytes, .arena = &plan->arena }, plan,
				  &last);
	if (status < 0)
		return error_set(status, "the sandbox got no plan: %m.");
	FOR_EACH_IN(step, plan->mounts)
		*ARENA_APPEND(&plan->arena, steps) = *step;
	plan->mounts = steps;
	return last;
}
