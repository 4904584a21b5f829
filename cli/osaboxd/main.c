/* osaboxd: the helper. What it does as root is in helper/. */
#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "cli/options.h"
#include "config.h"
#include "helper/helper.h"
#include "policy/policy.h"

#define DEFAULT_SOCKET PLACE_SYSTEM_RUNTIME "/osabox.sock"
#define DEFAULT_GROUP "osabox"

_Static_assert(LIMIT_NONE == CGROUP_NO_LIMIT, "ceilings are passed on as they are");

struct main_options {
	struct helper_options helper;
	bool version;
};

static const struct option_row rows[] = {
	{ "--socket", "PATH", OPTION_TEXT, offsetof(struct main_options, helper.socket),
	  "listen on PATH.launch (" DEFAULT_SOCKET ")" },
	{ "--policy", "FILE", OPTION_TEXT, offsetof(struct main_options, helper.policy),
	  "where [helper] is read (" PLACE_SYSTEM_CONFIG "/policy.ini)" },
	{ "--group", "NAME", OPTION_TEXT, offsetof(struct main_options, helper.group),
	  "whom to serve, by name or number (" DEFAULT_GROUP ")" },
	{ "--version", NULL, OPTION_SWITCH, offsetof(struct main_options, version),
	  "print the version" },
};
static const struct option_table table = OPTION_TABLE(
	"osaboxd", "", rows, "as given above in brackets", "osaboxd --group developers");

/* Runs as nobody. */
static int
parse_settings(int fd, const char *path, struct helper_settings *settings)
{
	AUTO_BUFFER struct buffer text = { .limit = POLICY_SIZE_MAX + 1 };
	struct policy policy;
	int code = buffer_read_all(&text, fd);

	if (code < 0 && code != -EMSGSIZE) /* policy_parse() refuses that, and names the limit */
		return error_set(code, "cannot read %s: %m.", path);
	setenv("HOME", "/nonexistent", 1); /* for the "~" of sections that are only checked here */
	TRY(policy_parse(buffer_bytes(&text), buffer_length(&text), path, &policy));
	*settings = (struct helper_settings){
		.ceilings.memory = policy.helper.memory,
		.ceilings.cpus = policy.helper.cpus,
		.ceilings.tasks = policy.helper.tasks,
		.connections = policy.helper.connections,
		.foreign_mounts = policy.helper.foreign_mounts,
	};
	policy_free(&policy);
	return 0;
}

int
main(int argc, char **argv)
{
	struct main_options options = { .helper.parse = parse_settings };

	if (fd_reserve_standard() < 0)
		return EXIT_FAILURE;
	if (options_parse_all(&table, argc, argv, NULL, &options) < 0) {
		say("%s", error_text());
		return EXIT_USAGE;
	}
	if (options.version)
		return puts("osaboxd " OSABOX_VERSION) < 0;
	if (!options.helper.socket)
		options.helper.socket = DEFAULT_SOCKET;
	if (!options.helper.group)
		options.helper.group = DEFAULT_GROUP;
	if (helper_serve(&options.helper) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return EXIT_FAILURE;
}
