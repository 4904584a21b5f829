/* Every option, as one table, from which the parser and --help are both made. */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "bwrap/options/bwrap.h"

#define FILE_BYTES_MAX (64 << 20) /* of one --args, and */
#define FILE_WORDS_MAX 1000000    /* of all of them */
#define HELP_COLUMN 28
#define LAYER_UNUSED                                                                               \
	"--overlay-src must be followed by another --overlay-src or one of --overlay, "            \
	"--tmp-overlay, or --ro-overlay"

enum manner {
	PLAIN,
	SINGLE,   /* a second use replaces the first, with a warning */
	MODIFIER, /* --perms and --size wait past it */
	LAYER,    /* the layers wait past it */
};

struct row {
	const char *name, *operands, *help;
	option_handler *take;
	uint32_t detail;
	enum manner manner;
	const char *lacking; /* the error for too few operands, where bwrap's is irregular */
};

static option_handler take_help, take_version, take_args;

#define RW PLAN_WRITABLE
#define DEV (PLAN_WRITABLE | PLAN_DEVICE)

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
/* clang-format off */
static const struct row rows[] = {
	{ "--help", "", "List the options", take_help },
	{ "--version", "", "Show which bubblewrap this stands in for", take_version },
	{ "--args", "FD", "Read more options from FD, each word ended by a NUL", take_args },
	{ "--argv0", "VALUE", "Give the command VALUE as its argv[0]",
	  take_argv0, .lacking = "--argv0 takes one argument" },
	{ "--level-prefix", "", "Start each message with its syslog level, as <3>", take_level_prefix },

	{ "--unshare-all", "", "Make each namespace new, user and cgroup if possible", take_unshare_all },
	{ "--share-net", "", "Keep the caller's network after all", take_share_net },
	{ "--unshare-user", "", "Make a user namespace (implied unless root)", take_unshare, CLONE_NEWUSER },
	{ "--unshare-user-try", "", "The same, if the kernel has them", take_unshare_try, CLONE_NEWUSER },
	{ "--unshare-ipc", "", "Make an IPC namespace", take_unshare, CLONE_NEWIPC },
	{ "--unshare-pid", "", "Make a pid namespace", take_unshare, CLONE_NEWPID },
	{ "--unshare-net", "", "Make a network namespace, with only a loopback", take_unshare, CLONE_NEWNET },
	{ "--unshare-uts", "", "Make a UTS namespace", take_unshare, CLONE_NEWUTS },
	{ "--unshare-cgroup", "", "Make a cgroup namespace", take_unshare, CLONE_NEWCGROUP },
	{ "--unshare-cgroup-try", "", "The same, if the kernel has them", take_unshare_try, CLONE_NEWCGROUP },
	{ "--userns", "FD", "Build the sandbox in this user namespace", take_fd, BWRAP_FD_USERNS, SINGLE },
	{ "--userns2", "FD", "Enter this user namespace once it is built", take_fd, BWRAP_FD_USERNS2, SINGLE },
	{ "--disable-userns", "", "Let the command make no user namespace", take_trait, BWRAP_DISABLE_USERNS },
	{ "--assert-userns-disabled", "", "Fail if it could make one", take_trait, BWRAP_ASSERT_NO_USERNS },
	{ "--pidns", "FD", "Run in this pid namespace, or in a new one below it",
	  take_fd, BWRAP_FD_PIDNS, SINGLE },
	{ "--uid", "UID", "Be this user inside (needs a user namespace)", take_id, false, SINGLE },
	{ "--gid", "GID", "Be this group inside (needs a user namespace)", take_id, true, SINGLE },
	{ "--hostname", "NAME", "Name the host inside (needs a UTS namespace)", take_hostname, 0, SINGLE },

	{ "--chdir", "DIR", "Start the command in DIR", take_chdir, 0, SINGLE, "--chdir takes one argument" },
	{ "--clearenv", "", "Forget every variable so far", take_clearenv },
	{ "--setenv", "VAR VALUE", "Give VAR this value", take_setenv },
	{ "--unsetenv", "VAR", "Forget VAR", take_unsetenv },
	{ "--lock-file", "DEST", "Hold a read lock on DEST until the sandbox ends", take_lock_file },
	{ "--sync-fd", "FD", "Hold FD open until the sandbox ends", take_fd, BWRAP_FD_SYNC, SINGLE },

	{ "--bind", "SRC DEST", "Show the host's SRC at DEST", take_bind, RW },
	{ "--bind-try", "SRC DEST", "The same, if SRC exists", take_bind, RW | PLAN_OPTIONAL },
	{ "--dev-bind", "SRC DEST", "Show SRC at DEST, with working devices", take_bind, DEV },
	{ "--dev-bind-try", "SRC DEST", "The same, if SRC exists", take_bind, DEV | PLAN_OPTIONAL },
	{ "--ro-bind", "SRC DEST", "Show SRC at DEST, read-only", take_bind },
	{ "--ro-bind-try", "SRC DEST", "The same, if SRC exists", take_bind, PLAN_OPTIONAL },
	{ "--bind-fd", "FD DEST", "Show at DEST what FD has open", take_bind_fd, RW },
	{ "--ro-bind-fd", "FD DEST", "The same, read-only",
	  take_bind_fd, .lacking = "--bind-fd takes two arguments" },
	{ "--remount-ro", "DEST", "Make the mount at DEST read-only, but none below it",
	  take_remount, .lacking = "--remount-ro takes one argument" },
	{ "--overlay-src", "SRC", "Add a layer to the next overlay, lowest first",
	  take_layer, 0, LAYER, LAYER_UNUSED },
	{ "--overlay", "RWSRC WORKDIR DEST", "Stack the layers at DEST; writes go to RWSRC", take_overlay, RW },
	{ "--tmp-overlay", "DEST", "Stack them at DEST; writes end with the sandbox", take_unkept_overlay, RW },
	{ "--ro-overlay", "DEST", "Stack two or more at DEST, read-only", take_unkept_overlay },
	{ "--exec-label", "LABEL", "Run the command in this SELinux context", take_label, false, SINGLE },
	{ "--file-label", "LABEL", "Give new files this SELinux context", take_label, true, SINGLE },
	{ "--proc", "DEST", "Put a /proc at DEST", take_proc },
	{ "--dev", "DEST", "Put a small /dev at DEST", take_dev },
	{ "--tmpfs", "DEST", "Put an empty tmpfs at DEST", take_tmpfs },
	{ "--mqueue", "DEST", "Put the POSIX message queues at DEST", take_mqueue },
	{ "--dir", "DEST", "Make the directory DEST", take_directory },
	{ "--file", "FD DEST", "Write what FD holds to the file DEST", take_file, RW },
	{ "--bind-data", "FD DEST", "Show at DEST a copy of what FD holds", take_data, RW },
	{ "--ro-bind-data", "FD DEST", "The same, read-only", take_data },
	{ "--symlink", "SRC DEST", "Make DEST a symlink to SRC", take_symlink },

	{ "--seccomp", "FD", "Load the cBPF filter that FD holds", take_seccomp, 0, SINGLE },
	{ "--add-seccomp-fd", "FD", "The same, for each of several filters", take_added_seccomp },
	{ "--block-fd", "FD", "Start the command once FD is readable", take_fd, BWRAP_FD_BLOCK, SINGLE },
	{ "--userns-block-fd", "FD", "Leave the id maps to the caller, and wait on FD",
	  take_fd, BWRAP_FD_USERNS_BLOCK, SINGLE },
	{ "--info-fd", "FD", "Describe the sandbox on FD, in JSON", take_fd, BWRAP_FD_INFO, SINGLE },
	{ "--json-status-fd", "FD", "Report its start and end on FD, in JSON lines",
	  take_fd, BWRAP_FD_STATUS, SINGLE },
	{ "--new-session", "", "Part the command from the controlling terminal", take_trait, BWRAP_NEW_SESSION },
	{ "--die-with-parent", "", "Kill the command when this process or its parent ends", take_die_with_parent },
	{ "--as-pid-1", "", "Make the command pid 1, with no init above it", take_trait, BWRAP_AS_PID_1 },
	{ "--cap-add", "CAP", "Let the command keep CAP, or ALL", take_capability, true },
	{ "--cap-drop", "CAP", "Take CAP, or ALL, from the command", take_capability, false },
	{ "--perms", "OCTAL", "Give this mode to what the next option makes", take_perms, 0, MODIFIER },
	{ "--size", "BYTES", "Give this size to the next --tmpfs", take_size, 0, MODIFIER },
	{ "--chmod", "OCTAL PATH", "Give this mode to PATH, which exists inside", take_chmod },
	{ "--not-a-security-boundary", "", "Accepted; no step here is one that it would waive", take_trait, 0 },

	{ "--memory", "SIZE", "Limit the sandbox's memory, as 1G", take_limit, LIMIT_MEMORY, SINGLE },
	{ "--cpus", "N", "Limit its CPUs, as 2 or 0.5", take_limit, LIMIT_CPUS, SINGLE },
	{ "--tasks", "N", "Limit its processes and threads", take_limit, LIMIT_TASKS, SINGLE },
	{ "--timeout", "TIME", "End it after this long, as 60s", take_limit, LIMIT_TIMEOUT, SINGLE },
	{ "--via", "WAY", "auto, direct or helper", take_via, 0, SINGLE },
};
/* clang-format on */

void
bwrap_usage(int fd)
{
	AUTO_BUFFER struct buffer text = { .limit = SIZE_MAX / 2 };
	AUTO_FREE char *name = text_escape(program_invocation_name);

	buffer_printf(&text, "usage: %s [OPTIONS...] [--] COMMAND [ARGS...]\n\n", name);
	FOR_EACH(row, rows)
		buffer_printf(&text, "    %s %-*s %s\n", row->name,
			      HELP_COLUMN - (int)strlen(row->name) - 1, row->operands, row->help);
	dprintf(fd, "%s", buffer_bytes(&text));
}

static int
take_help(UNUSED struct bwrap *bwrap, UNUSED const struct use *use)
{
	bwrap_usage(STDOUT_FILENO);
	exit(EXIT_SUCCESS);
}

static int
take_version(UNUSED struct bwrap *bwrap, UNUSED const struct use *use)
{
	puts("bubblewrap " BWRAP_VERSION);
	exit(EXIT_SUCCESS);
}

static int
read_words(struct bwrap *bwrap, int fd, struct strings *words)
{
	AUTO_BUFFER struct buffer data = { .limit = FILE_BYTES_MAX };
	int status = buffer_read_all(&data, fd);
	const char *bytes = buffer_bytes(&data);

	if (status < 0)
		return error_set(status, "Can't read --args data: %m");
	for (size_t at = 0; at < buffer_length(&data); at += strlen(bytes + at) + 1) {
		if (++bwrap->words > FILE_WORDS_MAX)
			return error_set(-E2BIG, "Exceeded maximum number of arguments %d",
					 FILE_WORDS_MAX);
		strings_add(&bwrap->arena, words, bytes + at);
	}
	return 0;
}

static int
take_args(struct bwrap *bwrap, const struct use *use)
{
	struct strings words = { 0 };
	int fd, taken;

	if (bwrap->in_file)
		return error_set(-EINVAL, "--args not supported in arguments file");
	TRY(parse_fd(use->operands[0], &fd));
	TRY(read_words(bwrap, fd, &words));
	release_fd(bwrap, fd);
	if (!words.count)
		return 0;
	bwrap->in_file = true;
	taken = bwrap_parse(bwrap, words.items);
	bwrap->in_file = false;
	TRY(taken);
	if (words.items[taken])
		say("--args holds only options, so it is ignored from \"%s\" on",
		    words.items[taken]);
	return 0;
}

static const struct row *
find_row(const char *name)
{
	FOR_EACH(row, rows)
		if (same(row->name, name))
			return row;
	return NULL;
}

static int
count_operands(const struct row *row)
{
	int count = row->operands[0] != '\0';

	for (const char *letter = row->operands; *letter; letter++)
		count += *letter == ' ';
	return count;
}

static bool
is_complete(const struct row *row, char **words)
{
	for (int i = 1; i <= count_operands(row); i++)
		if (!words[i])
			return false;
	return true;
}

bool
bwrap_has_option(char **words, const char *name)
{
	while (*words && !same(*words, name)) {
		const struct row *row = find_row(*words);

		if (!row || !is_complete(row, words))
			return false;
		words += 1 + count_operands(row);
	}
	return *words != NULL;
}

static int
refuse_incomplete(const struct row *row)
{
	static const char *const amounts[] = { "", "an argument", "two arguments",
					       "three arguments" };

	if (row->lacking)
		return error_set(-EINVAL, "%s", row->lacking);
	return error_set(-EINVAL, "%s takes %s", row->name, amounts[count_operands(row)]);
}

/* What was left for an option, and that option did not use, is an error. */
static int
check_leftovers(const struct bwrap *bwrap, const struct row *row)
{
	if (row->manner != MODIFIER && bwrap->perms != BWRAP_UNSET)
		return error_set(-EINVAL,
				 "--perms must be followed by an option that creates a file");
	if (row->manner != MODIFIER && bwrap->size != BWRAP_UNSET)
		return error_set(-EINVAL, "--size must be followed by --tmpfs");
	if (row->manner != LAYER && bwrap->layers.count)
		return error_set(-EINVAL, LAYER_UNUSED);
	return 0;
}

static int
apply(struct bwrap *bwrap, const struct row *row, char **words)
{
	static bool seen[COUNT_OF(rows)];

	if (!is_complete(row, words))
		return refuse_incomplete(row);
	if (row->manner == SINGLE && seen[row - rows])
		say("Only the last %s option will take effect", row->name);
	seen[row - rows] = true;
	TRY(row->take(bwrap, &(struct use){ row->name, words + 1, row->detail }));
	return check_leftovers(bwrap, row);
}

int
bwrap_parse(struct bwrap *bwrap, char **words)
{
	int taken = 0;

	while (words[taken] && words[taken][0] == '-') {
		const struct row *row = find_row(words[taken]);

		if (same(words[taken], "--")) {
			taken++;
			break;
		}
		if (!row)
			return error_set(-EINVAL, "Unknown option %s", words[taken]);
		TRY(apply(bwrap, row, words + taken));
		taken += 1 + count_operands(row);
	}
	return bwrap->layers.count ? error_set(-EINVAL, LAYER_UNUSED) : taken;
}
