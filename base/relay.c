#include "base/relay.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"

#define RELAY_BYTES (64 << 10)

struct relay
relay_between(int a, int b)
{
	fcntl(a, F_SETFL, O_NONBLOCK);
	fcntl(b, F_SETFL, O_NONBLOCK);
	return (struct relay){ { { a, .read.limit = RELAY_BYTES },
				 { b, .read.limit = RELAY_BYTES } } };
}

static bool
wants_more(const struct relay_side *side)
{
	return !side->ended && buffer_room(&side->read) > 0;
}

void
relay_wait(const struct relay *relay, struct waits *waits)
{
	for (int i = 0; i < 2; i++)
		waits_add(waits, relay->sides[i].fd, wants_more(&relay->sides[i]),
			  buffer_length(&relay->sides[!i].read) > 0);
}

bool
relay_is_ready(const struct relay *relay, const struct waits *waits)
{
	return waits_ready(waits, relay->sides[0].fd) || waits_ready(waits, relay->sides[1].fd);
}

void
relay_read(struct relay *relay)
{
	FOR_EACH(side, relay->sides) {
		ssize_t got = wants_more(side) ? buffer_read(&side->read, side->fd) : -EAGAIN;

		side->ended |= got <= 0 && got != -EAGAIN;
	}
}

bool
relay_write(struct relay *relay)
{
	for (int i = 0; i < 2; i++) {
		struct relay_side *from = &relay->sides[i];
		int to = relay->sides[!i].fd;
		ssize_t sent = buffer_length(&from->read) > 0 ? buffer_write(&from->read, to) : 0;

		if (sent < 0 && sent != -EAGAIN) { /* nobody is left to take the rest */
			buffer_free(&from->read);
			from->ended = true;
		}
		if (from->ended && buffer_length(&from->read) == 0 && !from->passed_on) {
			shutdown(to, SHUT_WR);
			from->passed_on = true;
		}
	}
	return !relay->sides[0].passed_on || !relay->sides[1].passed_on;
}

bool
relay_step(struct relay *relay)
{
	relay_read(relay);
	return relay_write(relay);
}

void
relay_close(struct relay *relay)
{
	FOR_EACH(side, relay->sides) {
		fd_close(&side->fd);
		buffer_free(&side->read);
	}
}
