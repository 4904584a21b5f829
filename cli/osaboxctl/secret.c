/* osaboxctl secret. No message repeats a word that may be a value typed in the wrong place. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cli/osaboxctl/commands.h"
#include "run/live.h"
#include "secrets/entries.h"
#include "secrets/import.h"
#include "secrets/vault.h"

/* A terminal drops, without a word, what is typed past this many bytes of a line. */
#define TERMINAL_LINE_MAX 4095
#define IMPORT_FILE_MAX (2 * ENTRIES_SIZE_MAX)

static struct termios usual_modes;

/* Flushing keeps the rest of a paste from the shell, which would run it and remember it. */
static void
restore_terminal(void)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_modes);
}

static void
restore_and_end(int number)
{
	restore_terminal();
	raise(number);
}

static int
hide_typing(void)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM };
	struct sigaction action = { .sa_handler = restore_and_end, .sa_flags = SA_RESETHAND };
	struct termios hidden;

	if (tcgetattr(STDIN_FILENO, &usual_modes) < 0)
		return -errno;
	FOR_EACH(number, endings)
		sigaction(*number, &action, NULL);
	hidden = usual_modes;
	hidden.c_lflag = (hidden.c_lflag | ICANON) & ~(ECHO | ECHONL);
	hidden.c_iflag |= ICRNL;
	/* After Ctrl-Z and `fg`, the shell may have turned the echo on again. */
	hidden.c_cc[VSUSP] = _POSIX_VDISABLE;
	return tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden) < 0 ? -errno : 0;
}

static int
prompt(const char *name, struct buffer *line)
{
	ssize_t got;

	TRY(hide_typing());
	fprintf(stderr, "Value of %s (not shown): ", name);
	do
		got = buffer_read(line, STDIN_FILENO);
	while (got > 0 && !memchr(buffer_bytes(line), '\n', buffer_length(line)));
	restore_terminal();
	fputc('\n', stderr);
	if (got < 0)
		return (int)got;
	return buffer_length(line) > TERMINAL_LINE_MAX ? -E2BIG : 0;
}

/*
 * Reads a secret's value from standard input into a zeroed buffer: all of a pipe or file, or a
 * line from a terminal, which does not show it. One final line ending is not part of the value.
 */
static int
read_value(const char *name, struct buffer *value)
{
	AUTO_BUFFER struct buffer input = { .limit = SECRET_VALUE_MAX +
						     strlen(BYTE_ORDER_MARK "\r\n") };
	int status =
		isatty(STDIN_FILENO) ? prompt(name, &input) : buffer_read_all(&input, STDIN_FILENO);
	size_t length;

	if (status == -E2BIG)
		return error_set(status, "the value is longer than a terminal's line. Pipe it in.");
	if (status == -EMSGSIZE)
		return error_set(status, "the value is longer than %d bytes. Give only the key.",
				 SECRET_VALUE_MAX);
	if (status < 0)
		return error_set(status, "cannot read the value: %m. Pipe it to standard input.");
	if (starts_with(buffer_bytes(&input), BYTE_ORDER_MARK))
		buffer_drop(&input, strlen(BYTE_ORDER_MARK));
	length = buffer_length(&input);
	if (length > 0 && buffer_bytes(&input)[length - 1] == '\n')
		length--;
	if (length > 0 && buffer_bytes(&input)[length - 1] == '\r')
		length--;
	value->limit = length;
	return buffer_add(value, buffer_bytes(&input), length);
}

static const struct option_row rows[] = {
	{ "--system", NULL, OPTION_SWITCH, 0, "the system's vault, in place of your own" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl secret", "set NAME | list | rm NAME | import FILE | rekey", rows,
		     "your own vault; `set` reads the value from standard input",
		     "osaboxctl secret set github <token.txt\n"
		     "osaboxctl secret list\n"
		     "osaboxctl secret rm github\n"
		     "osaboxctl secret import .env\n"
		     "osaboxctl secret rekey");

/* A proxy reads the vault once. */
static void
warn_of_old_value(void)
{
	AUTO_LIVE struct live_runs runs = { 0 };

	if (live_find("", &runs) == 0 && runs.count > 0)
		say("a run or session that has the old value keeps it until it ends. See "
		    "`osaboxctl ps` and `osaboxctl kill`.");
}

/* The lock is taken only once the input is in, so that a prompt holds up no run. */
static int
store_entries(enum vault_store store, const struct buffer *entries)
{
	AUTO_VAULT struct vault vault;
	bool replaces = false;

	TRY(vault_open(&vault, store, true));
	for (const char *name = NULL; (name = entries_next(entries, name));) {
		replaces |= entries_remove(&vault.entries, name);
		TRY(entries_set(&vault.entries, name, entries_value(name),
				strlen(entries_value(name))));
	}
	TRY(vault_save(&vault));
	if (replaces)
		warn_of_old_value();
	return 0;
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
set_secret(enum vault_store store, const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_BUFFER struct buffer entries = { .limit = ENTRIES_SIZE_MAX };
	AUTO_BUFFER struct buffer value = { 0 };

	TRY(entries_check_name(name));
	TRY(read_names(store, &arena, &(struct strings){ 0 })); /* before anybody types in vain */
	TRY(read_value(name, &value));
	TRY(entries_set(&entries, name, buffer_bytes(&value), buffer_length(&value)));
	return store_entries(store, &entries);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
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
	TRY(vault_save(&vault));
	warn_of_old_value();
	return 0;
}

static int
read_file(const char *path, struct buffer *file)
{
	AUTO_CLOSE int fd = same(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	int status = fd < 0 ? -errno : buffer_read_all(file, fd);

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

/* Options may come before the verb or just after it. */
static int
parse(int argc, char **argv, bool *system, const struct verb **verb)
{
	int first = options_parse(&table, argc, argv, NULL, system), next;

	TRY(first);
	FOR_EACH(known, verbs)
		if (first < argc && same(known->name, argv[first]))
			*verb = known;
	if (!*verb)
		return error_set(-EINVAL, "`secret` needs one of: %s.", table.operands);
	next = options_parse(&table, argc - first, argv + first, NULL, system);
	TRY(next);
	if (argc - first - next != (*verb)->operands)
		return error_set(-EINVAL, "`secret [--system] %s` takes %s.", (*verb)->name,
				 (*verb)->usage);
	return 0;
}

int
secret_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	bool system = false;
	const struct verb *verb = NULL;
	bool understood = parse(argc, argv, &system, &verb) == 0;

	umask(022); /* the system's user must be able to enter the directories that root makes */
	signal(SIGXFSZ, SIG_IGN);
	if (understood && vault_hide_process() == 0 &&
	    verb->run(system ? VAULT_SYSTEM : VAULT_USER, argv[argc - 1]) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return understood ? EXIT_FAILURE : EXIT_USAGE;
}
