#include "launcher/missing.h"

#include <elf.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

/* Finds the file that execvp() would try, by this process's PATH. */
static bool
find(const char *command, char path[PATH_MAX])
{
	const char *search = getenv("PATH") ?: PLAN_PATH;

	if (strchr(command, '/') || !*command) {
		text_copy(path, PATH_MAX, command);
		return access(path, F_OK) == 0;
	}
	for (const char *end;; search = end + 1) {
		end = strchrnul(search, ':');
		snprintf(path, PATH_MAX, "%.*s%s%s", (int)(end - search), search,
			 end > search ? "/" : "", command);
		if (access(path, F_OK) == 0)
			return true;
		if (!*end)
			return false;
	}
}

/* From a script's first line or a program's headers. */
static bool
find_interpreter(const char *path, char interpreter[PATH_MAX])
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	union {
		char line[256];
		ElfW(Ehdr) elf;
	} head = { 0 };
	ElfW(Phdr) segment;

	memset(interpreter, 0, PATH_MAX);
	if (pread(fd, &head, sizeof(head) - 1, 0) < 2)
		return false;
	if (starts_with(head.line, "#!"))
		return sscanf(head.line + 2, " %255[^ \t\n]", interpreter) == 1;
	for (size_t i = 0; starts_with(head.line, ELFMAG) && i < head.elf.e_phnum; i++) {
		off_t at = (off_t)(head.elf.e_phoff + i * sizeof(segment));

		if (pread(fd, &segment, sizeof(segment), at) != sizeof(segment))
			break;
		if (segment.p_type == PT_INTERP)
			return pread(fd, interpreter, PATH_MAX - 1, (off_t)segment.p_offset) > 0;
	}
	return false;
}

static const char *
remedy_for_denial(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return " It is a directory.";
	if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
		return " It lies on a noexec mount; put it in the work directory.";
	return " Give it `chmod +x`, or run it through its interpreter.";
}

int
missing_explain(const char *command, int code)
{
	char path[PATH_MAX], interpreter[PATH_MAX];

	if (code != -ENOENT && code != -ENOTDIR) {
		bool denied = code == -EACCES && find(command, path);

		error_record(code, "cannot execute %s: %m.%s", command,
			     denied ? remedy_for_denial(path) : "");
		return EXIT_NOT_EXECUTABLE;
	}
	if (!find(command, path))
		error_record(code, "%s: command not found in the sandbox.", command);
	else if (!find_interpreter(path, interpreter))
		error_record(code, "%s: something that it needs is not in the sandbox.", command);
	else if (strchr(interpreter, '\r'))
		error_record(code,
			     "%s: its interpreter %s is not found, because the script has "
			     "CRLF line ends. Convert them to LF.",
			     command, interpreter);
	else
		error_record(code,
			     "%s: its interpreter %s is not found in the sandbox. If the host "
			     "has it, show its directory with --ro or a grant's `read`.",
			     command, interpreter);
	return EXIT_NOT_FOUND;
}

/* The directory to show: a program in PREFIX/bin usually needs the rest of PREFIX. */
static const char *
installation(char *program)
{
	char *directory = dirname(program), *last = strrchr(directory, '/');
	const char *home = getenv("HOME");

	if (last && last > directory && (same(last, "/bin") || same(last, "/shims"))) {
		*last = '\0';
		if (home && path_is_within(home, directory))
			*last = '/';
	}
	return directory;
}

void
missing_advise(const struct plan *plan, struct result *result)
{
	char path[PATH_MAX], real[PATH_MAX], program[PATH_MAX];
	const char *command = plan->argv.count ? plan->argv.items[0] : "";
	const char *shown;

	if (result->outcome != OUTCOME_ERROR || result->exit_code != EXIT_NOT_FOUND ||
	    plan->engine == PLAN_ENGINE_NONE || !find(command, path) || !realpath(path, real))
		return;
	FOR_EACH_IN(mount, plan->mounts) {
		if (mount->kind != PLAN_BIND || !path_is_within(real, mount->source))
			continue;
		if (!strchr(command, '/') && strstr(result->message, "command not found"))
			result_say(result,
				   "It is there, but not on the sandbox's PATH: call it as %s.",
				   real);
		return;
	}
	text_copy(program, sizeof(program), real);
	shown = installation(program);
	result_say(result,
		   "On the host it is %s, which the sandbox does not see. Add `--ro %s` (or "
		   "`read = %s` to a grant) and call it by that path.",
		   real, shown, shown);
}
