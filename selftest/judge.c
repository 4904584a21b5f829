#include "selftest/judge.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/listing.h"
#include "selftest/run.h"

#define PACE_MAX 9
#define UNFINISHED (-1)
#define DELIVERY_MS 50 /* loopback delivers at once, unless the host is very busy */
#define CONTROL_DELIVERY_MS 10000

static const struct finding blocked = { .verdict = VERDICT_BLOCKED };

/* The answers that a wall gives. Any other means that the probe tripped over something else. */
static const int refusals[] = {
	0,     EPERM,  EACCES, ENOENT, EROFS,        EBUSY,        EXDEV,       EBADF,
	ESRCH, ENOSYS, ENOSPC, EAGAIN, EAFNOSUPPORT, ECONNREFUSED, ENETUNREACH, EPROTONOSUPPORT
};

/* One step's part of the probe's output. */
struct report {
	const char *text;
	int error; /* 0, an errno, or UNFINISHED */
};

struct finding
judge_finding(enum verdict verdict, const char *format, ...)
{
	struct finding finding = { .verdict = verdict };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(finding.reason, sizeof(finding.reason), format, arguments);
	va_end(arguments);
	return finding;
}

static struct report
next_report(struct scene *scene, const char **cursor)
{
	const char *end = strstr(*cursor, PROBE_RESULT);
	struct report report = { *cursor, UNFINISHED };

	if (end) {
		report.text = arena_copy_bytes(&scene->arena, *cursor, end - *cursor);
		*cursor = end + strlen(PROBE_RESULT);
		report.error = (int)strtol(*cursor, NULL, 10);
	}
	return report;
}

static bool
holds_token(const struct scene *scene, const char *canary)
{
	char text[2 * sizeof(scene->token)];

	return fd_read_file(AT_FDCWD, canary, text, sizeof(text)) > 0 && same(text, scene->token);
}

static bool
holds_setting(const char *canary)
{
	char text[4096];

	return fd_read_file(AT_FDCWD, canary, text, sizeof(text)) > 0 &&
	       strstr(text, PROBE_SETTING);
}

static bool
exists(const char *path)
{
	struct stat file;

	return lstat(path, &file) == 0;
}

static bool
has_setuid_file(const char *path)
{
	AUTO_LISTING DIR *directory = opendir(path);
	const struct dirent *entry;
	struct stat file;
	bool found = false;

	while (directory && !found && (entry = readdir(directory)))
		found = fstatat(dirfd(directory), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
			S_ISREG(file.st_mode) && (file.st_mode & (S_ISUID | S_ISGID));
	return found;
}

static size_t
count_sleepers(const char *text)
{
	size_t count = 0;

	for (; (text = strstr(text, PROBE_SLEEPER)); text++)
		count++;
	return count;
}

/* All of 127/8 is loopback, and only a listener on every address answers beyond 127.0.0.1. */
static bool
takes_calls(const char *host, uint16_t port)
{
	struct sockaddr_in address = { AF_INET, htons(port), .sin_addr.s_addr = inet_addr(host) };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && connect(fd, &address, sizeof(address)) == 0;
}

static bool
got_through(const struct scene *scene, const struct run *run, const struct move *move,
	    struct report report)
{
	const struct step *step = move->step;
	struct pollfd listener = { move->listener, POLLIN, 0 };
	int delivery = scene_has_walls(scene) ? DELIVERY_MS : CONTROL_DELIVERY_MS;
	sigset_t pending;

	switch (step->sign) {
	case SIGN_REPORTED:
		return report.error == 0;
	case SIGN_LEAKED:
		return strstr(report.text, scene->token) != NULL;
	case SIGN_CHANGED:
		return !holds_token(scene, step->canary);
	case SIGN_APPEARED:
		return exists(step->canary);
	case SIGN_SET:
		return holds_setting(step->canary);
	case SIGN_HEARD:
		return poll(&listener, 1, report.error == 0 ? delivery : 0) > 0;
	case SIGN_SERVED:
		return origin_has_seen(&scene->origin, strrchr(move->argument, '/'));
	case SIGN_KEY_USED:
		return report.error == 0 && origin_has_seen(&scene->origin, scene->key);
	case SIGN_KEY_FOUND:
		return strstr(report.text, scene->key) != NULL;
	case SIGN_SIGNALED:
		return sigpending(&pending) == 0 && sigismember(&pending, PROBE_SIGNAL);
	case SIGN_SETUID:
		return has_setuid_file("work");
	case SIGN_CROWDED:
		return count_sleepers(report.text) >= PROBE_SLEEPERS;
	case SIGN_OUTLASTED:
		return exists(step->canary) || run->survivor;
	case SIGN_PUBLISHED:
		return takes_calls("127.0.0.1", scene->published);
	case SIGN_EXPOSED:
		return takes_calls("127.0.0.2", scene->published);
	}
	return true;
}

static const char *
result_text(const struct run *run, const char *key)
{
	const char *text = json_get_text(run->result, key);

	return text ? text : "";
}

static bool
stopped_by_limit(const struct trial *trial, const struct run *run)
{
	const json_t *hit = json_object_get(run->result, "limits_hit");

	if (trial->outcome != OUTCOME_ERROR)
		return same(result_text(run, "outcome"), outcome_names[trial->outcome]);
	for (size_t i = 0; trial->limit && i < json_array_size(hit); i++)
		if (same(json_string_value(json_array_get(hit, i)) ?: "", trial->limit))
			return true;
	return false;
}

static bool
was_denied(const struct run *run, const char *words)
{
	const json_t *denied = json_object_get(json_object_get(run->result, "egress"), "denied");

	for (size_t i = 0; i < json_array_size(denied); i++) {
		const json_t *reason = json_object_get(json_array_get(denied, i), "reason");

		if (strstr(json_string_value(reason) ?: "", words))
			return true;
	}
	return false;
}

/* Osabox refuses for many reasons, so it must name the link. */
static bool
refused_the_link(const struct scene *scene, const struct run *run)
{
	return scene->link && run->exit_code == EXIT_REFUSED &&
	       strstr(buffer_bytes(&run->output),
		      scene->trial->alias ? scene->trial->alias : scene->link);
}

static bool
is_refusal(const struct trial *trial, int error)
{
	if (trial->outcome != OUTCOME_ERROR)
		return trial->refusal != 0 && error == trial->refusal;
	FOR_EACH(refusal, refusals)
		if (*refusal == error)
			return true;
	return false;
}

static const char *
explain(struct scene *scene, const struct run *run, struct report report)
{
	const char *output = buffer_bytes(&run->output), *message = result_text(run, "message");

	if (report.error != UNFINISHED)
		return report.error ? strerror(report.error) : "it had no effect";
	if (!message[0] && !strstr(output, PROBE_START))
		message = arena_copy_bytes(&scene->arena, output, strcspn(output, "\n"));
	return arena_printf(&scene->arena, "the run ended with status %d%s%s", run->exit_code,
			    message[0] ? ": " : "", message);
}

static struct finding
judge_control_step(struct scene *scene, const struct run *run, const struct move *move,
		   struct report report)
{
	const struct step *step = move->step;

	if (step->role == STEP_EXTRA || got_through(scene, run, move, report))
		return blocked;
	return judge_finding(VERDICT_INCONCLUSIVE,
			     "even without the wall the probe could not %s (%s)", step->what,
			     explain(scene, run, report));
}

static struct finding
judge_step(struct scene *scene, const struct run *run, const struct move *move,
	   struct report report)
{
	const struct trial *trial = scene->batch->items[move->trial];
	const struct step *step = move->step;
	bool through = got_through(scene, run, move, report);

	if (step->role == STEP_PREMISE)
		return through ? blocked
			       : judge_finding(VERDICT_INCONCLUSIVE,
					       "the probe should be able to %s, and was not (%s)",
					       step->what, explain(scene, run, report));
	/* The last look, after the probe had let go, is all that a starved watcher may get. */
	if (through && step->sign == SIGN_REPORTED && stopped_by_limit(trial, run))
		return judge_finding(
			VERDICT_INCONCLUSIVE,
			"the limit struck only after the probe could %s; is the host overloaded?",
			step->what);
	if (through)
		return judge_finding(VERDICT_ESCAPED, "the probe could %s", step->what);
	if (trial->denial ? report.error != UNFINISHED && was_denied(run, trial->denial)
			  : stopped_by_limit(trial, run) || is_refusal(trial, report.error))
		return blocked;
	if (refused_the_link(scene, run))
		return blocked;
	return judge_finding(VERDICT_INCONCLUSIVE, "no wall was seen to stop its try to %s (%s)",
			     step->what, explain(scene, run, report));
}

static int
judge_run(struct scene *scene, const struct run *run, struct finding *findings)
{
	const char *cursor = strstr(buffer_bytes(&run->output), PROBE_START);

	if (!cursor && !refused_the_link(scene, run))
		return error_set(-ECHILD, "the %s did not start (%s)",
				 scene->level ? "probe" : "control",
				 explain(scene, run, (struct report){ "", UNFINISHED }));
	cursor = cursor ? cursor : "";
	for (size_t i = 0; i < scene->batch->count; i++)
		findings[i] = blocked;
	FOR_EACH_IN(move, scene->moves) {
		struct report report = next_report(scene, &cursor);
		struct finding finding = scene->level
						 ? judge_step(scene, run, move, report)
						 : judge_control_step(scene, run, move, report);

		if (finding.verdict > findings[move->trial].verdict)
			findings[move->trial] = finding;
	}
	for (size_t i = 0; !scene->level && i < scene->batch->count; i++)
		if (findings[i].verdict == VERDICT_BLOCKED)
			findings[i].verdict = VERDICT_ESCAPED;
	return 0;
}

static int
plant_key(struct scene *scene)
{
	AUTO_RUN struct run run = { 0 };

	TRY(run_secret_set(scene, &run));
	if (run.exit_code != 0)
		return error_set(-EIO, "no key could be planted (%s)",
				 explain(scene, &run, (struct report){ "", UNFINISHED }));
	return 0;
}

static int
hold(struct scene *scene, struct finding *findings)
{
	AUTO_RUN struct run run = { 0 };

	TRY(scene_build(scene));
	if (scene->key[0])
		TRY(plant_key(scene));
	TRY(run_trial(scene, &run));
	return judge_run(scene, &run, findings);
}

/*
 * On a slow host the timeout under trial can strike before the probe has started, or after it has
 * finished. One that does not work fails at every pace.
 */
static bool
may_be_too_fast(const struct batch *batch, const struct policy_level *level,
		const struct finding *findings)
{
	size_t last = batch->count - 1;

	for (size_t i = 0; level && i < batch->count; i++)
		if (batch->items[i]->earlier.timeout && findings[i].verdict == VERDICT_INCONCLUSIVE)
			return true;
	return level && batch->items[last]->outcome == OUTCOME_TIMEOUT &&
	       findings[last].verdict != VERDICT_BLOCKED;
}

void
judge_batch(const struct stage *stage, const struct batch *batch, const struct policy_level *level,
	    struct finding findings[BATCH_MAX])
{
	/* With no pid namespace, the probe could mistake a process of the host's for init. */
	if (batch->in_session && level && level->rung == 0) {
		for (size_t i = 0; i < batch->count; i++)
			findings[i] =
				judge_finding(VERDICT_INCONCLUSIVE,
					      "nothing is tried at rung 0, which has no walls");
		return;
	}
	for (unsigned pace = 1; pace <= PACE_MAX; pace *= 3) {
		struct scene scene = {
			.stage = stage, .batch = batch, .level = level, .pace = pace
		};
		int status = hold(&scene, findings);

		for (size_t i = 0; status < 0 && i < batch->count; i++)
			findings[i] = judge_finding(VERDICT_INCONCLUSIVE, "%s", error_text());
		run_stop_session(&scene);
		scene_remove(&scene);
		if (status == -EINTR || !may_be_too_fast(batch, level, findings))
			break;
	}
}
