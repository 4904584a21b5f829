#include "run/approvals.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/listing.h"
#include "base/places.h"
#include "base/text.h"

#define DIRECTORY "approvals"
#define VERSION 1
#define LIFETIME_SECONDS ((time_t)24 * 60 * 60)
#define ID_LENGTH 8

static const char *const verdicts[VERDICT_COUNT] = { "deny", "once", "session" };

static bool
has_expired(int directory, const char *name)
{
	struct stat status;

	return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	       status.st_mtime <= time(NULL) - LIFETIME_SECONDS;
}

static void
sweep(int directory)
{
	AUTO_LISTING DIR *listing = listing_open(directory, ".");

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (has_expired(directory, entry->d_name))
			unlinkat(directory, entry->d_name, 0);
}

/* The line of an answer for the session that would cover this request. */
static const char *
standing_line(struct arena *arena, const struct approvals *approvals, const json_t *question)
{
	AUTO_JSON json_t *fields = must(json_pack(
		"{si so sO? sO? sO?}", "version", VERSION, "session",
		json_from_text(approvals->job->plan->origin.session), "host",
		json_object_get(question, "host"), "port", json_object_get(question, "port"),
		"reason", json_object_get(question, "reason")));
	AUTO_FREE char *text = must(json_dumps(fields, JSON_COMPACT));

	return arena_printf(arena, "%s\n", text);
}

static const char *
name_of(struct arena *arena, const char *line)
{
	return arena_printf(arena, "%016" PRIx64, text_hash(line));
}

static bool
is_covered(const struct approvals *approvals, const json_t *question)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *line = standing_line(&arena, approvals, question),
		   *name = name_of(&arena, line);
	size_t size = strlen(line) + 2; /* so that a longer file differs */
	char *stored = arena_alloc(&arena, size);
	AUTO_CLOSE int directory = -1;

	if (!approvals->job->plan->origin.session)
		return json_object_get(approvals->standing, line) != NULL;
	directory = place_open_state(DIRECTORY);
	if (directory < 0 || has_expired(directory, name) ||
	    fd_read_file(directory, name, stored, size) < 0 || !same(stored, line))
		return false;
	utimensat(directory, name, NULL, 0);
	return true;
}

static int
remember(struct approvals *approvals, const json_t *question)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *line = standing_line(&arena, approvals, question);
	AUTO_CLOSE int directory = -1, fd = -1;

	if (!approvals->job->plan->origin.session) {
		if (!approvals->standing)
			approvals->standing = must(json_object());
		return json_object_set_new(approvals->standing, line, json_true());
	}
	TRY(directory = place_open_state(DIRECTORY));
	sweep(directory);
	TRY(fd = fd_open(directory, name_of(&arena, line), O_WRONLY | O_CREAT | O_TRUNC, 0600,
			 FD_BENEATH));
	return fd_write_all(fd, line, strlen(line));
}

/* With no `refusal`, it is allowed. */
static void
answer(const struct approvals *approvals, const json_t *question, const char *refusal)
{
	AUTO_JSON json_t *fields = json_pack("{sO sb ss*}", "id", json_object_get(question, "id"),
					     "allow", !refusal, "reason", refusal);

	proxy_client_answer(approvals->proxy, fields);
}

void
approvals_ask(struct approvals *approvals, json_t *question)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *id = arena_printf(&arena, "%0*x", ID_LENGTH, arc4random()), *advice;

	if (is_covered(approvals, question)) {
		answer(approvals, question, NULL);
		return;
	}
	if (json_array_size(approvals->waiting) == APPROVALS_MAX) {
		answer(approvals, question, "too many requests are waiting already");
		return;
	}
	if (!approvals->waiting)
		approvals->waiting = must(json_array());
	json_object_set_new(question, "name", json_string(id));
	json_object_set_new(question, "time", json_string(clock_timestamp().text));
	json_array_append(approvals->waiting, question);
	advice = arena_printf(
		&arena,
		"%.32s to %.255s waits for a person. In another terminal, read it with "
		"`osaboxctl approvals`, then run `osaboxctl approve %s` or "
		"`osaboxctl deny %s`.",
		json_get_text(question, "method") ?: "", json_get_text(question, "host") ?: "", id,
		id);
	job_hear(approvals->job, (struct event){ EVENT_WAITING, .progress = advice });
}

void
approvals_withdraw(struct approvals *approvals, json_t *report)
{
	for (size_t i = json_array_size(approvals->waiting); i-- > 0;)
		if (json_equal(json_object_get(json_array_get(approvals->waiting, i), "id"),
			       json_object_get(report, "question")))
			json_array_remove(approvals->waiting, i);
	json_object_del(report, "question");
}

/* Who is asking comes from the plan, and never from the proxy, which reads hostile bytes. */
json_t *
approvals_describe(const struct approvals *approvals, size_t index)
{
	static const char *const shown[] = { "time",           "grant", "method", "host",
					     "port",           "url",   "body",   "body_length",
					     "body_truncated", "reason" };
	const json_t *question = json_array_get(approvals->waiting, index);
	json_t *object = must(json_pack("{ss}", "id", json_get_text(question, "name") ?: ""));

	json_object_update_new(object,
			       audit_describe(approvals->job->plan, &approvals->job->command));
	/* Only the proxy could take a key out of the command. */
	json_object_del(object, "argv");
	json_object_del(object, "argv_truncated");
	FOR_EACH(field, shown)
		json_object_set(object, *field, json_object_get(question, *field));
	return object;
}

static int
carry_out(struct approvals *approvals, size_t index, enum verdict verdict)
{
	const json_t *question = json_array_get(approvals->waiting, index);
	int status = verdict == VERDICT_SESSION ? remember(approvals, question) : 0;

	if (status < 0)
		return error_set(status,
				 "cannot keep the answer in " DIRECTORY "/ of the state "
				 "directory: %m. Make room there, or approve this one alone.");
	answer(approvals, question, verdict == VERDICT_DENY ? "a person denied it" : NULL);
	json_array_remove(approvals->waiting, index);
	for (size_t i = json_array_size(approvals->waiting);
	     verdict == VERDICT_SESSION && i-- > 0;) {
		question = json_array_get(approvals->waiting, i);
		if (is_covered(approvals, question)) {
			answer(approvals, question, NULL);
			json_array_remove(approvals->waiting, i);
		}
	}
	return 0;
}

/* Root's ticket for another user's run lies in root's own directory. */
static int
check_ticket(const char *name, uid_t caller)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int directory = place_open_state(DIRECTORY);

	if ((caller == 0 && geteuid() != 0) ||
	    (directory >= 0 && !strchr(name, '/') && unlinkat(directory, name, 0) == 0))
		return 0;
	return error_set(-EPERM,
			 "the run takes answers only from who can write to %s. Answer outside any "
			 "sandbox, with the run's HOME and XDG_STATE_HOME.",
			 place_path(&arena, PLACE_STATE) ?: "its state directory");
}

int
approvals_take_ticket(struct approvals *approvals, const char *name, uid_t caller)
{
	AUTO_ARENA struct arena arena = { 0 };
	const json_t *question;
	size_t index;

	json_array_foreach(approvals->waiting, index, question)
		for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
			if (!starts_with(name, arena_printf(&arena, "%s.%s.",
							    json_get_text(question, "name") ?: "",
							    verdicts[verdict])))
				continue;
			TRY(check_ticket(name, caller));
			return carry_out(approvals, index, verdict);
		}
	return error_set(-ESRCH, "that request waits no more. See `osaboxctl approvals`.");
}

void
approvals_free(struct approvals *approvals)
{
	json_decref(TAKE(approvals->waiting));
	json_decref(TAKE(approvals->standing));
}

int
ticket_make(const char *id, enum verdict verdict, struct ticket *ticket)
{
	AUTO_CLOSE int directory = -1, fd = -1;

	if (strlen(id) != ID_LENGTH || strspn(id, "0123456789abcdef") != ID_LENGTH)
		return error_set(-EINVAL, "that is no request's id. See `osaboxctl approvals`.");
	snprintf(ticket->name, sizeof(ticket->name), "%s.%s.%08x%08x", id, verdicts[verdict],
		 arc4random(), arc4random());
	directory = place_open_state(DIRECTORY);
	fd = directory < 0 ? directory
			   : fd_open(directory, ticket->name, O_WRONLY | O_CREAT | O_EXCL, 0600,
				     FD_BENEATH);
	if (fd < 0)
		return error_set(fd, "cannot write the answer to " DIRECTORY "/ of the state "
				     "directory: %m. Answer outside any sandbox.");
	return 0;
}

void
ticket_remove(const struct ticket *ticket)
{
	AUTO_CLOSE int directory = place_open_state(DIRECTORY);

	if (directory >= 0)
		unlinkat(directory, ticket->name, 0);
}
