/* osabox-fetch, which a sandbox with egress has as `fetch`. */
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "tools/client/fetch.h"
#include "tools/client/output.h"

enum {
	EXIT_ERROR_STATUS = 1,
	EXIT_USAGE = 2,
	EXIT_INCOMPLETE = 3,
};

#define USAGE                                                                                      \
	"fetch [-X METHOD] [-H 'Name: value']... [-d DATA|@FILE|@-] [-o FILE] [-i] [--json] URL"

static const char help[] =
	"usage: " USAGE "\n"
	"\n"
	"Gets a URL through the sandbox's proxy, and follows redirects.\n"
	"\n"
	"  -X METHOD         GET, or POST with -d\n"
	"  -H 'Name: value'  a header to send\n"
	"  -d DATA           the body to send: @FILE reads a file, and @- stdin\n"
	"  -o FILE           write there, and not to stdout\n"
	"  -i                write the status line and the headers first\n"
	"  --json            write one object: status, url, headers, and body or body_base64\n"
	"\n"
	"Exits with 1 for a status of 400 or more, 2 for wrong usage, 3 for no whole answer.\n";

static int
read_body(const char *data, struct buffer *body)
{
	AUTO_CLOSE int file = -1;
	int code;

	if (*data != '@') {
		code = buffer_add(body, data, strlen(data));
	} else if (same(data, "@-")) {
		code = buffer_read_all(body, STDIN_FILENO);
	} else {
		file = open(data + 1, O_RDONLY | O_CLOEXEC);
		code = file < 0 ? -errno : buffer_read_all(body, file);
	}
	if (code == -EMSGSIZE)
		return error_set(code, "the data is over %dM. Send it with curl -T.",
				 FETCH_BODY_MAX >> 20);
	return code < 0 ? error_set(code, "cannot read -d %s: %m.", data) : 0;
}

static int
read_option(int option, struct fetch_request *request, struct buffer *body, struct output *output)
{
	switch (option) {
	case 'X':
		return fetch_set_method(request, optarg);
	case 'H':
		return fetch_add_header(request, optarg);
	case 'd':
		if (request->body)
			return error_set(-EINVAL, "-d is given twice. Join the data into one.");
		request->body = body;
		return read_body(optarg, body);
	case 'o':
		output->path = same(optarg, "-") ? NULL : optarg;
		return 0;
	case 'i':
		output->with_head = true;
		return 0;
	case 'j':
		output->as_json = true;
		return 0;
	case 'h':
		exit(fputs(help, stdout) < 0);
	default:
		return error_set(-EINVAL, "an option %s. Write: " USAGE,
				 option == ':' ? "lacks its value" : "is unknown");
	}
}

static int
read_arguments(int argc, char **argv, struct fetch_request *request, struct buffer *body,
	       struct output *output)
{
	static const struct option names[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, ":X:H:d:o:ih", names, NULL)) != -1;)
		TRY(read_option(option, request, body, output));
	if (optind != argc - 1)
		return error_set(-EINVAL, "give one URL. Write: " USAGE);
	if (!request->method)
		request->method = request->body ? "POST" : "GET";
	return url_parse(request->arena, argv[optind], NULL, &request->url);
}

static int
run(struct fetch_request *request, struct output *output)
{
	if (fetch_perform(fetch_socket_path(), request, output_start(output)) < 0 ||
	    output_finish(output, url_text(request->arena, &request->url)) < 0)
		return EXIT_INCOMPLETE;
	if (output_check_status(output, request->url.authority) < 0)
		return EXIT_ERROR_STATUS;
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_BUFFER struct buffer body = { .limit = FETCH_BODY_MAX };
	struct fetch_request request = { .arena = &arena };
	struct output output = { 0 };
	int status = EXIT_USAGE;

	fd_reserve_standard();
	if (read_arguments(argc, argv, &request, &body, &output) >= 0) {
		status = run(&request, &output);
		output_free(&output);
	}
	if (status != EXIT_SUCCESS)
		say("%s", error_text());
	return status;
}
