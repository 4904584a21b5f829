/* osaboxctl image import | list | rm */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "images/import.h"

#define PROGRESS_INTERVAL_MS 100
#define MEBIBYTE (1024.0 * 1024.0)

static volatile sig_atomic_t interrupted;

static void
note_signal(int number)
{
	interrupted = number;
}

static void
show_progress(uint64_t entries, uint64_t bytes)
{
	static uint64_t next;

	if (clock_now_ms() < next)
		return;
	next = clock_now_ms() + PROGRESS_INTERVAL_MS;
	fprintf(stderr, "\033[K%" PRIu64 " files, %.1f MiB\r", entries, (double)bytes / MEBIBYTE);
}

static int
run_import(char **operands, bool json UNUSED)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM };
	/* The first signal lets the import clean up. A second ends one that waits for input. */
	const struct sigaction action = { .sa_handler = note_signal,
					  .sa_flags = SA_RESTART | SA_RESETHAND };
	struct import import = { .name = operands[0],
				 .source = operands[1],
				 .progress = isatty(STDERR_FILENO) ? show_progress : NULL,
				 .interrupted = &interrupted };
	int status;

	FOR_EACH(number, signals) {
		struct sigaction old;

		if (sigaction(*number, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(*number, &action, NULL);
	}
	status = import_image(&import);
	if (import.progress)
		fputs("\033[K", stderr);
	return status;
}

static int
run_list(char **operands UNUSED, bool json)
{
	AUTO_ARENA struct arena arena = { 0 };
	json_auto_t *list = must(json_array());
	struct strings names = { 0 };

	TRY(image_list(&arena, &names));
	FOR_EACH_IN(name, names) {
		struct image image;

		if (image_open(&arena, *name, &image) < 0) {
			say("warning: %s", error_text());
			continue;
		}
		if (json)
			json_array_append_new(
				list, must(json_pack("{s:s, s:I, s:o}", "name", image.name, "bytes",
						     (json_int_t)image.bytes, "env",
						     json_from_strings(&image.environment))));
		else
			printf("%-32s %8.1f MiB\n", image.name, (double)image.bytes / MEBIBYTE);
		image_release(image.name, image.lock);
	}
	if (json)
		print_json(list);
	return 0;
}

static int
run_remove(char **operands, bool json UNUSED)
{
	return image_remove(operands[0]);
}

static const struct verb {
	const char *name;
	int operands;
	bool has_json;
	int (*run)(char **operands, bool json);
} verbs[] = {
	{ "import", 2, false, run_import },
	{ "list", 0, true, run_list },
	{ "rm", 1, false, run_remove },
};

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, 0, "print the list as JSON" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl image", "import NAME SOURCE | list | rm NAME", rows,
		     "your own store, in ~/.local/share/osabox",
		     "osaboxctl image import debian rootfs.tar.gz\n"
		     "osaboxctl image list\n"
		     "osaboxctl image rm debian");

/* Returns the index of the first operand. */
static int
read_arguments(int argc, char **argv, bool *json, const struct verb **chosen)
{
	int at = options_parse(&table, argc, argv, NULL, json), skipped;

	TRY(at);
	FOR_EACH(verb, verbs) {
		if (at == argc || !same(verb->name, argv[at]))
			continue;
		skipped = options_parse(&table, argc - at, argv + at, NULL, json);
		TRY(skipped);
		if (argc - at - skipped != verb->operands || *json > verb->has_json)
			break;
		*chosen = verb;
		return at + skipped;
	}
	return error_set(-EINVAL, "write `osaboxctl image` and then `import NAME SOURCE`, "
				  "`list [--json]` or `rm NAME`.");
}

int
image_command(const struct global_options *global UNUSED, int argc, char **argv)
{
	bool json = false;
	const struct verb *verb = NULL;
	int status = read_arguments(argc, argv, &json, &verb);

	if (!verb)
		return print_error(EXIT_USAGE);
	status = verb->run(argv + status, json);
	if (status < 0)
		say("%s", error_text());
	image_collect();
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
