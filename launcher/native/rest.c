#include "launcher/native/rest.h"

#include <sys/socket.h>

#include "base/message.h"
#include "launcher/native/init.h"
#include "plan/wire.h"

#define REST_BYTES_MAX (32 << 10)

int
rest_send(int channel, const struct plan *plan)
{
	AUTO_BUFFER struct buffer bytes = { .limit = REST_BYTES_MAX };
	struct wire wire = { .buffer = &bytes };
	size_t settled = plan_settled_steps(plan);
	struct plan rest = *plan;

	rest.mounts.items += settled;
	rest.mounts.count -= settled;
	wire_plan(&wire, &rest);
	TRY(wire_finish(&wire));
	return send(channel, buffer_bytes(&bytes), buffer_length(&bytes),
		    MSG_NOSIGNAL | MSG_DONTWAIT) < 0
		       ? -errno
		       : 0;
}

int
rest_receive(int channel, const struct plan *model, struct plan *plan)
{
	const struct notice greeting = { .kind = NOTICE_GREETING };
	AUTO_BUFFER struct buffer bytes = { .limit = REST_BYTES_MAX };
	struct wire wire = { .buffer = &bytes, .arena = &plan->arena };
	typeof(plan->mounts) steps = { 0 };
	char message[REST_BYTES_MAX];
	ssize_t length;

	for (size_t i = 0, settled = plan_settled_steps(model); i < settled; i++)
		*ARENA_APPEND(&plan->arena, steps) = model->mounts.items[i];
	TRY(message_send(channel, &greeting, offsetof(struct notice, text), NULL));
	length = message_receive(channel, message, sizeof(message), NULL, 0);
	TRY(length < 0 ? (int)length : buffer_add(&bytes, message, length));
	wire_plan(&wire, plan);
	FOR_EACH_IN(step, plan->mounts)
		*ARENA_APPEND(&plan->arena, steps) = *step;
	plan->mounts = steps;
	return wire_finish(&wire);
}
