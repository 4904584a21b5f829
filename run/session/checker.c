#include "run/session/checker.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"

#define BYTES_MAX (8 << 20)

enum {
	TOLD_PROGRESS,
	TOLD_DONE,
};

struct told {
	int status;
	const char *text; /* the progress, or the reason for a failure */
	struct guard_news news;
};

static void
carry_told(struct wire *wire, void *fields)
{
	struct told *told = fields;

	wire_int(wire, &told->status);
	wire_text(wire, &told->text);
	wire_guard_news(wire, &told->news);
}

static const struct message_type types[] = {
	[TOLD_PROGRESS] = { carry_told },
	[TOLD_DONE] = { carry_told },
};

static const struct protocol tellings = PROTOCOL(types, BYTES_MAX);

static bool
tell_progress(void *context, const char *text)
{
	return channel_send(*(int *)context, &tellings, TOLD_PROGRESS,
			    &(struct told){ .text = text }, NULL) == 0;
}

/* `end` is NULL for the snapshot. */
static _Noreturn void
work(const struct guard *guard, const enum guard_end *end, int fd)
{
	struct arena arena = { 0 };
	struct told told = { 0 };

	fd_close_others(&fd, 1);
	if (end)
		guard_check(guard, *end, &arena, &told.news);
	else
		told.status = guard_begin(guard, (struct progress){ tell_progress, &fd }, &arena,
					  &told.news);
	told.text = error_text();
	channel_send(fd, &tellings, TOLD_DONE, &told, NULL);
	_exit(EXIT_SUCCESS);
}

static int
start(struct checker *checker, const enum guard_end *end)
{
	AUTO_CLOSE int ours = -1, theirs = -1;

	checker->child = channel_pair(&ours, &theirs) < 0 ? -1 : fork();
	if (checker->child < 0)
		return error_set(-errno,
				 "cannot start a process to look at the work directory: %m.");
	if (checker->child == 0)
		work(&checker->guard, end, theirs);
	checker->fd = fd_take(&ours);
	return 0;
}

int
checker_begin(struct checker *checker)
{
	TRY(guard_claim(&checker->guard));
	return start(checker, NULL);
}

int
checker_check(struct checker *checker, enum guard_end end)
{
	return start(checker, &end);
}

int
checker_hear(struct checker *checker, struct arena *arena, struct guard_news *news,
	     const char **progress)
{
	struct told told = { 0 };
	int status = channel_receive(checker->fd, &tellings, &checker->incoming, &told, 0);
	bool is_progress = status == 0 && checker->incoming.type == TOLD_PROGRESS;

	if (status == -EAGAIN)
		return 1;
	arena_adopt(arena, &checker->incoming.arena);
	message_free(&checker->incoming);
	if (is_progress) {
		*progress = told.text;
		return 1;
	}
	fd_close(&checker->fd);
	program_wait(checker->child);
	if (status < 0)
		return error_set(status,
				 "the process that looks at the work directory was killed.");
	news->changes = told.news.changes;
	news->failed = told.news.failed;
	if (told.news.message)
		guard_add_news(arena, news, "%s", told.news.message);
	return told.status < 0 ? error_set(told.status, "%s", told.text) : 0;
}

void
checker_free(struct checker *checker)
{
	guard_free(&checker->guard);
	message_free(&checker->incoming);
}
