/* The setup travels in a memfd, since a plan may be larger than any one message. */
#include "launcher/inner.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/message.h"
#include "launcher/heritage.h"
#include "launcher/native/stages.h"
#include "plan/wire.h"

#define SETUP_BYTES_MAX (8 << 20)

enum {
	SLOT_SETUP = 3, /* after the streams */
	SLOT_COUNT,
};

struct envelope {
	uint32_t present, in_place;
};

static int
carry(struct wire *wire, struct plan *plan, struct setup *setup)
{
	wire_heritage(wire, &setup->heritage);
	wire_plan(wire, plan);
	wire_optional_text(wire, &plan->seccomp);
	wire_bool(wire, &setup->has_cgroup);
	wire_optional_text(wire, &setup->warning);
	wire_u32(wire, &setup->host_uid, UINT32_MAX);
	return wire_finish(wire);
}

int
inner_send_setup(int channel, const struct setup *setup, uint32_t in_place)
{
	AUTO_BUFFER struct buffer bytes = { .limit = SETUP_BYTES_MAX };
	AUTO_CLOSE int file = memfd_create("setup", MFD_CLOEXEC);
	struct envelope envelope = { .in_place = in_place };
	struct setup setup_copy = *setup;
	struct plan plan_copy = *setup->plan;
	struct message_fds fds = { 0 };
	int slots[SLOT_COUNT] = { [SLOT_SETUP] = file }, status = file < 0 ? -errno : 0;

	for (int fd = 0; fd <= 2; fd++)
		slots[fd] = in_place & (1 << fd) ? -1 : setup->heritage.streams[fd];
	envelope.present = message_fds_pack(&fds, slots, SLOT_COUNT);
	status = status ?: carry(&(struct wire){ .buffer = &bytes }, &plan_copy, &setup_copy);
	status = status ?: fd_write_all(file, buffer_bytes(&bytes), buffer_length(&bytes));
	if (status == 0 && lseek(file, 0, SEEK_SET) < 0)
		status = -errno;
	status = status ?: message_send(channel, &envelope, sizeof(envelope), &fds);
	return status < 0 ? error_set(status, "cannot send the plan to the sandbox: %m.") : 0;
}

int
inner_receive_setup(struct setup *setup, struct plan *plan)
{
	AUTO_BUFFER struct buffer bytes = { .limit = SETUP_BYTES_MAX };
	struct message_fds fds = { 0 };
	struct envelope envelope;
	int slots[SLOT_COUNT];

	setup->plan = plan;
	TRY(init_greet(setup));
	if (message_receive(setup->channel, &envelope, sizeof(envelope), &fds, 0) !=
	    sizeof(envelope))
		return -EBADMSG;
	message_fds_unpack(&fds, envelope.present, slots, SLOT_COUNT);
	TRY(buffer_read_all(&bytes, slots[SLOT_SETUP]));
	fd_close(&slots[SLOT_SETUP]);
	TRY(carry(&(struct wire){ .buffer = &bytes, .arena = &plan->arena }, plan, setup));
	memcpy(setup->held, plan->limits, sizeof(setup->held));
	setup->uid = plan->uid;
	setup->gid = plan->gid;
	for (int fd = 0; fd <= 2; fd++) {
		if (envelope.in_place & (1 << fd))
			slots[fd] =
				fcntl(isatty(STDIN_FILENO) ? STDIN_FILENO : fd, F_DUPFD_CLOEXEC, 3);
		setup->heritage.streams[fd] = slots[fd];
	}
	return 0;
}
