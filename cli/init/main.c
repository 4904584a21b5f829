/* osabox-init: pid 1 of a sandbox that podman or gVisor made. */
#include "launcher/init/main.h"
#include "base/socket.h"
#include "launcher/engines/gvisor/parts.h"
#include "launcher/engines/podman/parts.h"
#include "launcher/init/init.h"

int
main(int argc, char **argv)
{
	struct setup setup = { .channel = argc > 1 ? socket_connect(argv[1]) : INIT_CHANNEL };

	if (init_await_plan(&setup, REQUEST_SETUP) < 0) {
		say(INIT_PROGRAM
		    " got no plan. It is a part of `osabox run`, and of no use alone.");
		return EXIT_REFUSED;
	}
	init_main(&setup, setup.plan->engine == PLAN_ENGINE_GVISOR ? gvisor_stages : podman_stages);
}
