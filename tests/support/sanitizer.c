/*
 * Linked into every program of `./dev sanitize`, with --wrap=main.
 *
 * A sandbox's init and the proxy can open no log, and have closed or given away their standard
 * error. So each program maps the test's file of reports when it starts. The mapping
 * outlasts fork(), pivot_root() and every filter, and takes no descriptor. sanitizer.py reads it.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
	atomic_uint length;
	char text[(1 << 20) - sizeof(atomic_uint)];
} * reports;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker and the sanitizers chose the names. */
int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);
void __sanitizer_on_print(const char *text);
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/* The search for leaks needs ptrace(), which a confined process is denied. */
const char *
__asan_default_options(void)
{
	return "detect_leaks=0:disable_coredump=0:verify_asan_link_order=0:exitcode=99";
}

const char *
__ubsan_default_options(void)
{
	return "halt_on_error=1:print_stacktrace=1:exitcode=99";
}

void
__sanitizer_on_print(const char *text)
{
	size_t at = reports ? atomic_fetch_add(&reports->length, strlen(text)) : 0;

	while (reports && *text && at < sizeof(reports->text))
		reports->text[at++] = *text++;
}

/* The file lies in a directory above the program. One that starts in a sandbox finds none. */
static int
open_reports(void)
{
	char directory[PATH_MAX] = "", path[2 * PATH_MAX], *slash;
	int fd = -1;

	if (readlink("/proc/self/exe", directory, sizeof(directory) - 1) < 0)
		return -1;
	while (fd < 0 && (slash = strrchr(directory, '/'))) {
		*slash = '\0';
		snprintf(path, sizeof(path), "%s/sanitizer-reports", directory);
		fd = open(path, O_RDWR | O_CLOEXEC);
	}
	return fd;
}

int
__wrap_main(int argc, char **argv)
{
	int fd = open_reports();

	if (fd >= 0) {
		reports = mmap(NULL, sizeof(*reports), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (reports == MAP_FAILED)
			return 99;
		close(fd);
	}
	return __real_main(argc, argv);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
