/* osabox-proxy: a run's only way out. netproxy/client/protocol.h says how it is started. */
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "netproxy/server/start.h"
#include "netproxy/tls/tls.h"

#define EXIT_REFUSED 125

static int
make_authority(void)
{
	AUTO_CLOSE int state = place_open(PLACE_STATE);

	TRY(state);
	return tls_make_authority(state);
}

int
main(int argc, char **argv)
{
	bool system = argc == 2 && same(argv[1], "--system");

	fd_reserve_standard();
	/* exit() would wait for libuv's threads, and one may be in a lookup that takes long. */
	if (argc == 1 || system)
		_exit(start_proxy(system) < 0 ? EXIT_REFUSED : 0);
	if (argc != 2 || !same(argv[1], "--make-authority")) {
		say("osabox-proxy is started by `osabox run`. See osabox-proxy(8).");
		return EXIT_REFUSED;
	}
	if (make_authority() < 0) {
		say("%s", error_text());
		return EXIT_REFUSED;
	}
	return 0;
}
