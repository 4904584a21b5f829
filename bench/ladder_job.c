/*
 * The work that the ladder times. It prints the milliseconds that it took, start-up aside.
 *
 *     job read COUNT    reads files/0, files/1 and so on
 *     job spin COUNT    takes that many steps of a random number generator
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double
now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int
read_files(uint64_t count)
{
	char path[32], bytes[65536];

	for (unsigned i = 0; i < count; i++) {
		ssize_t length;
		int fd;

		snprintf(path, sizeof(path), "files/%u", i);
		fd = open(path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			return -1;
		while ((length = read(fd, bytes, sizeof(bytes))) > 0)
			continue;
		if (close(fd) < 0 || length < 0)
			return -1;
	}
	return 0;
}

/* Each step needs the last, and the result is used, so a compiler can skip none. */
static int
spin(uint64_t count)
{
	uint64_t state = 1;

	while (count-- > 0) {
		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
	}
	return state ? 0 : -1;
}

int
main(int argc, char **argv)
{
	double start = now_ms();

	if (argc != 3)
		return EXIT_FAILURE;
	if ((strcmp(argv[1], "read") == 0 ? read_files : spin)(strtoull(argv[2], NULL, 10)) < 0) {
		perror(argv[1]);
		return EXIT_FAILURE;
	}
	printf("%f\n", now_ms() - start);
	return EXIT_SUCCESS;
}
