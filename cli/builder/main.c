/* osabox-builder: osaboxd starts one for each connection to its launch socket. */
#include "base/socket.h"
#include "bwrap/engine.h"
#include "launcher/builder/serve.h"

#define CONNECTION 3

int
main(void)
{
	struct ucred peer;

	if (socket_peer(CONNECTION, &peer) < 0) {
		say("osabox-builder is for osaboxd to start. Use `osabox run --via helper`.");
		return EXIT_REFUSED;
	}
	return builder_serve(CONNECTION, &bwrap_engine) < 0 ? EXIT_REFUSED : EXIT_SUCCESS;
}
