/*
 * The work that the ladder times. It prints the milliseconds that each part took.
 *
 *     job read PAUSE FILE...   after PAUSE microseconds, reads the files, then has cat read them
 *     job spin COUNT           for each byte of input, takes COUNT steps of a random generator
 */
#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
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
read_files(char **paths)
{
	static char bytes[65536];

	for (; *paths; paths++) {
		int fd = open(*paths, O_RDONLY | O_CLOEXEC);
		ssize_t length;

		if (fd < 0)
			return -1;
		while ((length = read(fd, bytes, sizeof(bytes))) > 0)
			continue;
		if (close(fd) < 0 || length < 0)
			return -1;
	}
	return 0;
}

static int
cat_files(char **argv)
{
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawn(&pid, argv[0], &actions, NULL, argv, (char *[]){ NULL }) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return status == 0 ? 0 : -1;
}

/* The first word is room for cat's own name. */
static int
time_reading(uint64_t pause, char **words)
{
	double start, middle;

	usleep((useconds_t)pause);
	start = now_ms();
	if (read_files(words + 1) < 0)
		return -1;
	middle = now_ms();
	words[0] = "/bin/cat";
	if (cat_files(words) < 0)
		return -1;
	printf("%f %f\n", middle - start, now_ms() - middle);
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

static int
time_spinning(uint64_t count)
{
	while (getchar() != EOF) {
		double start = now_ms();

		if (spin(count) < 0)
			return -1;
		printf("%f\n", now_ms() - start);
		fflush(stdout);
	}
	return 0;
}

int
main(int argc, char **argv)
{
	uint64_t number;

	if (argc < 3)
		return EXIT_FAILURE;
	number = strtoull(argv[2], NULL, 10);
	if ((strcmp(argv[1], "read") == 0 ? time_reading(number, argv + 2)
					  : time_spinning(number)) < 0) {
		perror(argv[1]);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
