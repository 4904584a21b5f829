/* osabox-init: pid 1 of a sandbox that podman or gVisor made. See launcher/inner.h. */
#include <sys/socket.h>

#include "base/socket.h"
#include "launcher/inner.h"

int
main(int argc, char **argv)
{
	int channel = argc > 1 ? socket_connect_as(argv[1], SOCK_SEQPACKET) : INNER_CHANNEL;
	struct setup setup;
	struct plan plan;

	plan_init(&plan);
	setup = setup_initial(&plan);
	setup.channel = channel;
	setup.inherits_limits = false;
	if (channel < 0 || inner_receive_setup(&setup, &plan) < 0) {
		say(INNER_PROGRAM
		    " got no plan. It is a part of `osabox run`, and of no use alone.");
		return EXIT_REFUSED;
	}
	init_main(&setup, plan.engine == PLAN_ENGINE_GVISOR ? gvisor_stages : podman_stages);
}
