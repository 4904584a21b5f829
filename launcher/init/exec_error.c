#include "launcher/init/exec_error.h"

#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "plan/result.h"

bool
exec_error_find_interpreter(const char *path, char interpreter[PATH_MAX])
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
exec_error_explain(const char *command, int code)
{
	char path[PATH_MAX], interpreter[PATH_MAX];

	if (code != -ENOENT && code != -ENOTDIR) {
		bool denied = code == -EACCES && program_find(command, path);

		error_record(code, "cannot execute %s: %m.%s", command,
			     denied ? remedy_for_denial(path) : "");
		return EXIT_NOT_EXECUTABLE;
	}
	if (!program_find(command, path))
		error_record(code, "%s: command not found in the sandbox.", command);
	else if (!exec_error_find_interpreter(path, interpreter))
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
