#include "cli/osaboxctl/live.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/socket.h"
#include "base/text.h"

#define SOCKETS "/proc/net/unix"
#define ANSWER_PATIENCE_MS 1000
#define ASKED_AT_ONCE 256

/* Anybody can put any text in a line, through a socket's name. This only finds whom to call. */
static bool
parse_line(const char *line, struct registry_id *id)
{
	const char *name = strstr(line, " @" REGISTRY_RUN);

	if (!name)
		return false;
	name += strlen(" @" REGISTRY_RUN);
	text_copy(id->text, sizeof(id->text), name);
	return strspn(name, "0123456789abcdef") == REGISTRY_ID_LENGTH &&
	       same(name + REGISTRY_ID_LENGTH, "\n");
}

static int
list_names(const char *prefix, struct live_runs *runs)
{
	FILE *file = fopen(SOCKETS, "re");
	AUTO_FREE char *line = NULL;
	struct registry_id id;
	size_t size = 0;

	if (!file)
		return error_set(-errno, "cannot read " SOCKETS ": %m. Mount /proc in full.");
	while (getline(&line, &size, file) > 0)
		if (parse_line(line, &id) && starts_with(id.text, prefix))
			ARENA_APPEND(&runs->arena, *runs)->id = id;
	(void)fclose(file);
	return 0;
}

static int
by_id(const void *a, const void *b)
{
	return strcmp(((const struct live_run *)a)->id.text, ((const struct live_run *)b)->id.text);
}

static bool
is_visible(struct live_run *run)
{
	AUTO_CLOSE int fd = registry_call(&run->id, REGISTRY_DESCRIBE);

	if (fd < 0 && fd != -ECONNREFUSED)
		say("left out run %s, which takes no calls: %s.", run->id.text, strerror(-fd));
	return fd >= 0 && socket_peer(fd, &run->supervisor) == 0 &&
	       (geteuid() == 0 || run->supervisor.uid == geteuid());
}

int
live_find(const char *prefix, struct live_runs *runs)
{
	struct registry_id previous = { "" };
	size_t kept = 0;

	TRY(list_names(prefix, runs));
	if (runs->items)
		qsort(runs->items, runs->count, sizeof(*runs->items), by_id);
	/* Each connection to a listener is listed under its name too. */
	FOR_EACH_IN(run, *runs) {
		if (!same(run->id.text, previous.text) && is_visible(run))
			runs->items[kept++] = *run;
		previous = run->id;
	}
	runs->count = kept;
	return 0;
}

int
live_call(const struct live_run *run, enum registry_request request)
{
	AUTO_CLOSE int fd = registry_call(&run->id, request);
	struct ucred peer;

	TRY(fd);
	TRY(socket_peer(fd, &peer));
	return peer.uid == run->supervisor.uid ? fd_take(&fd) : -ECONNREFUSED;
}

/* Returns false if the run has ended. One that is silent, or makes no sense, gets no `answer`. */
static bool
hear(struct live_run *run, int fd, uint64_t deadline)
{
	AUTO_FREE char *text = must(malloc(REGISTRY_ANSWER_MAX));
	ssize_t length;

	if (fd < 0)
		return fd != -ECONNREFUSED;
	poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, clock_timeout(deadline));
	length = recv(fd, text, REGISTRY_ANSWER_MAX, 0);
	if (length <= 0)
		return length == 0 || errno != ECONNRESET;
	run->answer = json_loadb(text, length, 0, NULL);
	if (json_integer_value(json_object_get(run->answer, "version")) != REGISTRY_VERSION)
		json_decref(TAKE(run->answer));
	return true;
}

void
live_ask(struct live_runs *runs)
{
	size_t kept = 0;

	for (size_t first = 0; first < runs->count; first += ASKED_AT_ONCE) {
		struct live_run *batch = runs->items + first;
		size_t count = MIN(runs->count - first, ASKED_AT_ONCE);
		uint64_t deadline = clock_now_ms() + ANSWER_PATIENCE_MS;
		int fds[ASKED_AT_ONCE];

		for (size_t i = 0; i < count; i++)
			fds[i] = live_call(&batch[i], REGISTRY_DESCRIBE);
		for (size_t i = 0; i < count; i++) {
			if (hear(&batch[i], fds[i], deadline))
				runs->items[kept++] = batch[i];
			fd_close(&fds[i]);
		}
	}
	runs->count = kept;
}

void
live_free(struct live_runs *runs)
{
	FOR_EACH_IN(run, *runs)
		json_decref(run->answer);
	arena_free(&runs->arena);
}
