/* osabox serve: the gateway's protocol, on a socket or on stdin and stdout. */
#include <unistd.h>

#include "base/places.h"
#include "base/socket.h"
#include "cli/options.h"
#include "cli/osabox/commands.h"
#include "gateway/rpc/gateway.h"
#include "policy/policy.h"

#define HELPERS_CONNECTION 3

struct serve_options {
	struct gateway gateway;
	bool stdio;
};

static const struct option_row rows[] = {
	{ "--socket", "PATH", OPTION_TEXT, offsetof(struct serve_options, gateway.socket),
	  "where to listen" },
	{ "--stdio", NULL, OPTION_SWITCH, offsetof(struct serve_options, stdio),
	  "serve one client, on stdin and stdout" },
	{ "--policy", "FILE", OPTION_TEXT, offsetof(struct serve_options, gateway.policy),
	  "the trust map to use" },
	{ "--connection", NULL, OPTION_SWITCH, offsetof(struct serve_options, gateway.system),
	  "serve descriptor 3, for osaboxd" },
};
static const struct option_table table = OPTION_TABLE("osabox serve", "", rows, POLICY_DEFAULT,
						      "osabox serve --socket ~/osabox.sock\n"
						      "osabox serve --stdio");

static int
serve_for_helper(struct gateway *gateway)
{
	struct ucred peer;

	if (socket_peer(HELPERS_CONNECTION, &peer) < 0)
		return error_set(-EBADF, "--connection is for osaboxd. Use --socket PATH.");
	gateway->socket = place_socket();
	gateway->policy = getenv("OSABOX_POLICY");
	gateway_serve(gateway, HELPERS_CONNECTION);
	return 0;
}

static int
serve(struct arena *arena, int argc, char **argv, int closed)
{
	struct serve_options options = { 0 };
	struct gateway gateway;
	AUTO_FREE char *here = getcwd(NULL, 0);
	struct policy policy;

	TRY(options_parse_all(&table, argc, argv, NULL, &options));
	gateway = options.gateway;
	if (options.stdio && (gateway.socket || gateway.system))
		return error_set(-EINVAL,
				 "--stdio takes the place of a socket. Give only one of them.");
	if (options.stdio && (closed & (1 << STDIN_FILENO | 1 << STDOUT_FILENO)))
		return error_set(-EBADF, "stdin or stdout is closed. Connect both to the client.");
	/* Sessions judge a gateway by the socket that its sandboxes must not see. */
	if (options.stdio)
		gateway.socket = place_socket();
	if (gateway.system)
		return serve_for_helper(&gateway);
	if (!gateway.socket || !*gateway.socket)
		return error_set(-EINVAL, "no socket given. Write `osabox serve --socket PATH`, or "
					  "`osabox serve --stdio`.");
	if (*gateway.socket != '/' && here)
		gateway.socket = arena_printf(arena, "%s/%s", here, gateway.socket);
	if (policy_load(gateway.policy, &policy) < 0)
		say("every call is refused until this is mended: %s", error_text());
	else
		policy_free(&policy);
	return options.stdio ? gateway_serve_stdio(&gateway) : gateway_listen(&gateway);
}

int
serve_command(int argc, char **argv, int closed)
{
	AUTO_ARENA struct arena arena = { 0 };

	if (serve(&arena, argc, argv, closed) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return EXIT_REFUSED;
}
