/* osaboxctl secret. No message repeats a word that may be a value typed in the wrong place. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cli/osaboxctl/commands.h"
#include "cli/secret/import.h"
#include "cli/secret/input.h"
#include "secrets/vault.h"

#define IMPORT_FILE_MAX (2 * ENTRIES_SIZE_MAX)

struct secret_options {
	bool system;
};

static const struct option_row rows[] = {
	{ "--system", NULL, OPTION_SWITCH, offsetof(struct secret_options, system),
	  "the system's vault, in place of your own" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl secret", "set NAME | list | rm NAME | import FILE | rekey", rows);

/* The lock is taken only once the input is in, so that a prompt holds up no run. */
static int
store_entries(enum vault_store store, const struct buffer *entries)
{
	AUTO_VAULT struct vault vault;

	TRY(vault_open(&vault, store, true));
	for (const char *name = NULL; (name = entries_next(entries, name));)
		TRY(entries_set(&vault.entries, name, entries_value(name),
				strlen(entries_value(name))));
	return vault_save(&vault);
}

static int
check_opens(enum vault_store store)
{
	AUTO_VAULT struct vault vault;

	return vault_open(&vault, store, false);
}

static int
set_secret(enum vault_store store, const char *name)
{
	AUTO_BUFFER struct buffer entries = { .limit = ENTRIES_SIZE_MAX };
	AUTO_BUFFER struct buffer value = { 0 };

	TRY(entries_check_name(name));
	TRY(check_opens(store)); /* before anybody types a key in vain */
	TRY(input_read_value(name, &value));
	TRY(entries_set(&entries, name, buffer_bytes(&value), buffer_length(&value)));
	return store_entries(store, &entries);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int
read_names(enum vault_store store, struct arena *arena, struct strings *names)
{
	AUTO_VAULT struct vault vault;

	TRY(vault_open(&vault, store, false));
	for (const char *name = NULL; (name = entries_next(&vault.entries, name));)
		strings_add(arena, names, name);
	return 0;
}

static int
list_secrets(enum vault_store store, UNUSED const char *operand)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings names = { 0 };

	TRY(read_names(store, &arena, &names));
	if (names.items)
		qsort(names.items, names.count, sizeof(*names.items), compare_names);
	FOR_EACH_IN(name, names)
		puts(*name);
	return 0;
}

static int
remove_secret(enum vault_store store, const char *name)
{
	AUTO_VAULT struct vault vault;

	TRY(vault_open(&vault, store, true));
	if (!entries_remove(&vault.entries, name))
		return error_set(-ENOENT, "no secret has that name. See `%s list`.",
				 vault.store.command);
	return vault_save(&vault);
}

static int
read_file(const char *path, struct buffer *file)
{
	AUTO_CLOSE int fd = same(path, "-") ? -1 : fd_open(AT_FDCWD, path, O_RDONLY, 0, 0);
	int status = same(path, "-") ? buffer_read_all(file, STDIN_FILENO)
		     : fd < 0        ? fd
				     : buffer_read_all(file, fd);

	if (status == -EMSGSIZE)
		return error_set(status, "%s is larger than 2 MiB. Keep only the keys in it.",
				 path);
	if (status < 0)
		return error_set(status, "cannot read %s: %m. Name a JSON or .env file.", path);
	return 0;
}

static int
import_secrets(enum vault_store store, const char *path)
{
	AUTO_BUFFER struct buffer file = { .limit = IMPORT_FILE_MAX };
	AUTO_BUFFER struct buffer entries = { .limit = ENTRIES_SIZE_MAX };
	int status;

	TRY(read_file(path, &file));
	status = import_parse(&file, &entries);
	if (status < 0)
		return error_set(status, "%s: %s Nothing was imported.", path, error_text());
	TRY(store_entries(store, &entries));
	for (const char *name = NULL; (name = entries_next(&entries, name));)
		puts(name);
	return 0;
}

static int
rekey_vault(enum vault_store store, UNUSED const char *operand)
{
	AUTO_VAULT struct vault vault;

	TRY(vault_open(&vault, store, true));
	return vault_rekey(&vault);
}

static const struct verb {
	const char *name;
	int (*run)(enum vault_store store, const char *operand);
	int operands;
	const char *usage;
} verbs[] = {
	{ "set", set_secret, 1, "one NAME. The value comes from standard input or a prompt" },
	{ "list", list_secrets, 0, "nothing more" },
	{ "rm", remove_secret, 1, "one NAME" },
	{ "import", import_secrets, 1, "one FILE" },
	{ "rekey", rekey_vault, 0, "nothing more" },
};

static const struct verb *
find_verb(const char *name)
{
	FOR_EACH(verb, verbs)
		if (name && same(verb->name, name))
			return verb;
	return NULL;
}

/* Options may come before the verb or just after it. */
static int
parse(int argc, char **argv, struct secret_options *options, const struct verb **verb)
{
	int first = options_parse(&table, argc, argv, NULL, options), next;

	TRY(first);
	*verb = find_verb(argv[first]);
	if (!*verb)
		return error_set(-EINVAL, "`secret` needs one of: %s.", table.operands);
	next = options_parse(&table, argc - first, argv + first, NULL, options);
	TRY(next);
	if (argc - first - next != (*verb)->operands)
		return error_set(-EINVAL, "`secret [--system] %s` takes %s.", (*verb)->name,
				 (*verb)->usage);
	return 0;
}

int
secret_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	struct secret_options options = { 0 };
	const struct verb *verb = NULL;
	bool understood = parse(argc, argv, &options, &verb) == 0;

	umask(022); /* the system's user must be able to enter the directories that root makes */
	signal(SIGXFSZ, SIG_IGN);
	if (understood && vault_hide_process() == 0 &&
	    verb->run(options.system ? VAULT_SYSTEM : VAULT_USER, argv[argc - 1]) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return understood ? EXIT_FAILURE : EXIT_USAGE;
}
