/* osabox-call, which a sandbox with capabilities has as `call`. */
#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "netproxy/http/call.h"
#include "tools/client/fetch.h"

enum {
	EXIT_FUNCTION_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_NO_RESULT = 3,
};

#define USAGE "call NAME [JSON|-]"
#define PREFIX "osabox: "

static const char help[] =
	"usage: " USAGE "\n"
	"\n"
	"Has the gateway carry out a capability, and prints the result as one line of JSON.\n"
	"The arguments are one JSON value: {} if left out, and - reads them from stdin.\n"
	"\n"
	"Exits with 1 if the function failed, 2 for wrong usage, 3 for a refusal or no result.\n";

struct reply {
	unsigned status;
	struct buffer body;
};

static int
keep_status(void *context, const struct http_message *response)
{
	((struct reply *)context)->status = response->status;
	return 0;
}

static int
keep_body(void *context, const char *bytes, size_t length)
{
	if (buffer_add(&((struct reply *)context)->body, bytes, length) < 0)
		return error_set(-EMSGSIZE, "the answer is over %d bytes.", CALL_JSON_MAX);
	return 0;
}

/* Any name gets to the proxy, which knows what is allowed and can say so. */
static const char *
path_of(struct arena *arena, const char *name)
{
	struct strings parts = { 0 };

	for (; *name; name++) {
		bool plain = isalnum((uint8_t)*name) || strchr("_-.@", *name);

		strings_add(arena, &parts,
			    arena_printf(arena, plain ? "%c" : "%%%02X", (uint8_t)*name));
	}
	return arena_printf(arena, "/%s", strings_join(arena, &parts, ""));
}

static int
read_arguments(int argc, char **argv, struct buffer *json)
{
	const char *text = argc == 3 ? argv[2] : "{}";
	int code;

	if (argc < 2 || argc > 3 || !*argv[1] || starts_with(argv[1], "--"))
		return error_set(-EINVAL, "give a name, and at most one JSON value, in quotes. "
					  "Write: " USAGE);
	code = same(text, "-") ? buffer_read_all(json, STDIN_FILENO)
			       : buffer_add(json, text, strlen(text));
	if (code == -EMSGSIZE)
		return error_set(code,
				 "the arguments are over %d bytes. "
				 "Put the data in a file, and pass its name.",
				 CALL_JSON_MAX);
	if (code < 0)
		return error_set(code, "cannot read the arguments from stdin: %m.");
	if (buffer_length(json) == 0)
		return error_set(-EINVAL,
				 "the arguments are empty. Give one JSON value, such as {}.");
	return 0;
}

static int
conclude(const struct reply *reply)
{
	const char *text = buffer_bytes(&reply->body);

	if (reply->status == CALL_DONE) {
		if (fputs(text, stdout) >= 0 && fflush(stdout) == 0)
			return EXIT_SUCCESS;
		error_set(-errno, "the call was made, but its result cannot be written: %m.");
		return EXIT_NO_RESULT;
	}
	text += starts_with(text, PREFIX) ? strlen(PREFIX) : 0;
	error_set(-EIO, "%.*s", (int)strcspn(text, "\n"), text);
	if (reply->status == CALL_MALFORMED || reply->status == CALL_TOO_LARGE)
		return EXIT_USAGE;
	return reply->status == CALL_FAILED ? EXIT_FUNCTION_FAILED : EXIT_NO_RESULT;
}

static int
run(const char *name, const struct buffer *json)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct reply reply = { .body.limit = CALL_JSON_MAX + strlen("\n") };
	struct fetch_request request = {
		.arena = &arena,
		.method = "POST",
		.url = { CALL_SCHEME, CALL_AUTHORITY, path_of(&arena, name) },
		.body = json,
	};
	int status = EXIT_NO_RESULT;

	*ARENA_APPEND(&arena, request.headers) =
		(struct http_field){ "Content-Type", "application/json" };
	if (fetch_perform(fetch_socket_path(), &request,
			  (struct response_sink){ keep_status, keep_body, &reply }) >= 0)
		status = conclude(&reply);
	buffer_free(&reply.body);
	return status;
}

int
main(int argc, char **argv)
{
	AUTO_BUFFER struct buffer json = { .limit = CALL_JSON_MAX };
	int status = EXIT_USAGE;

	fd_reserve_standard();
	if (argc == 2 && (same(argv[1], "--help") || same(argv[1], "-h")))
		return fputs(help, stdout) < 0;
	if (read_arguments(argc, argv, &json) >= 0)
		status = run(argv[1], &json);
	if (status != EXIT_SUCCESS)
		say("%s", error_text());
	return status;
}
