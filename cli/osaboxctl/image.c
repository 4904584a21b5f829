/* osaboxctl image import | list | rm */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cli/osaboxctl/commands.h"
#include "cli/osaboxctl/print.h"
#include "images/import.h"

#define PROGRESS_INTERVAL_MS 100
#define MEBIBYTE (1024.0 * 1024.0)

struct image_options {
	bool json;
};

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
run_import(char **operands, const struct image_options *options UNUSED)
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

static json_t *
describe(const struct image *image)
{
	json_t *variables = must(json_array());

	FOR_EACH_IN(variable, image->environment)
		json_array_append_new(variables, json_from_text(*variable));
	return must(json_pack("{s:s, s:I, s:o}", "name", image->name, "bytes",
			      (json_int_t)image->bytes, "env", variables));
}

static int
run_list(char **operands UNUSED, const struct image_options *options)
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
		if (options->json)
			json_array_append_new(list, describe(&image));
		else
			printf("%-32s %8.1f MiB\n", image.name, (double)image.bytes / MEBIBYTE);
		image_release(image.name, image.lock);
	}
	if (options->json)
		print_json(list);
	return 0;
}

static int
run_remove(char **operands, const struct image_options *options UNUSED)
{
	return image_remove(operands[0]);
}

static const struct verb {
	const char *name;
	int operands;
	bool has_json;
	int (*run)(char **operands, const struct image_options *options);
} verbs[] = {
	{ "import", 2, false, run_import },
	{ "list", 0, true, run_list },
	{ "rm", 1, false, run_remove },
};

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct image_options, json),
	  "print the list as JSON" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl image", "import NAME SOURCE | list | rm NAME", rows);

/* Returns the index of the first operand. */
static int
read_arguments(int argc, char **argv, struct image_options *options, const struct verb **chosen)
{
	int at = options_parse(&table, argc, argv, NULL, options), skipped;

	TRY(at);
	FOR_EACH(verb, verbs) {
		if (at == argc || !same(verb->name, argv[at]))
			continue;
		skipped = options_parse(&table, argc - at, argv + at, NULL, options);
		TRY(skipped);
		if (argc - at - skipped != verb->operands || options->json > verb->has_json)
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
	struct image_options options = { 0 };
	const struct verb *verb = NULL;
	int status = read_arguments(argc, argv, &options, &verb);

	if (!verb) {
		say("%s", error_text());
		return EXIT_USAGE;
	}
	status = verb->run(argv + status, &options);
	if (status < 0)
		say("%s", error_text());
	image_collect();
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
