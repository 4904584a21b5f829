#include "netproxy/server/narrowing.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "netproxy/server/server.h"
#include "plan/json.h"
#include "policy/marks.h"

static struct marks_file file = { .fd = -1 };

/* The system's proxy writes there as another user, so it must be a file of the caller's own. */
int
narrowing_start(int fd)
{
	struct stat status;

	if (server.plan.sources.count == 0)
		return 0;
	if (fstat(fd, &status) < 0 || (server.system && status.st_uid != server.user))
		return error_set(-EBADF, "the proxy got no file of yours for the session's marks.");
	file = (struct marks_file){ .fd = fd, .session = server.plan.origin.session };
	return 0;
}

/* Damage is not passed over: narrowing_check() meets it too, before anything is sent. */
void
narrowing_update(void)
{
	if (file.fd < 0 || marks_refresh(&file) < 0)
		return;
	FOR_EACH_IN(grant, server.plan.egress)
		if (plan_find_taker(&server.plan, &file.marks, grant->grant))
			grant->allow = grant->tunnel = grant->tcp = grant->capabilities =
				(struct strings){ 0 };
}

bool
narrowing_needs_approval(void)
{
	return marks_first_source(&file.marks) && marks_find(&file.marks, MARK_PRIVATE);
}

static const char *
say_both(struct arena *arena)
{
	return arena_printf(arena, "session %s and %s, so each request needs approval",
			    mark_describe(arena, marks_first_source(&file.marks)),
			    mark_describe(arena, marks_find(&file.marks, MARK_PRIVATE)));
}

const char *
narrowing_reason_to_ask(struct arena *arena)
{
	return narrowing_needs_approval() ? arena_printf(arena, "This %s.", say_both(arena)) : NULL;
}

static const char *
say_taken(struct arena *arena, const struct mark *mark)
{
	const struct plan_source *source = plan_find_source(&server.plan, mark->source);

	return arena_printf(arena, "session %s, so %s", mark_describe(arena, mark),
			    source ? plan_describe_source(arena, source)
				   : "this run, whose policy lacks that source, has no grant left");
}

int
narrowing_check(const struct plan_egress *grant, bool asked)
{
	AUTO_ARENA struct arena arena = { 0 };
	const struct mark *taker;

	if (file.fd < 0)
		return 0;
	TRY(marks_refresh(&file));
	taker = plan_find_taker(&server.plan, &file.marks, grant->grant);
	if (taker)
		return error_set(-EPERM, "this %s. Ask a human.", say_taken(&arena, taker));
	if (narrowing_needs_approval() && !asked)
		return error_set(
			-EPERM,
			"this %s. Only a new HTTPS request can get that: no tunnel, plain TCP, "
			"WebSocket or call, and nothing that had begun. Send one, or ask a "
			"human.",
			say_both(&arena));
	return 0;
}

static int
mark_session(const char *source, const char *grant, const char *from)
{
	AUTO_ARENA struct arena arena = { 0 };
	const struct clock_text now = clock_timestamp();
	const struct mark mark = { source, now.text,
				   arena_printf(&arena, "a reply from %s under [grant %s]", from,
						grant) };
	AUTO_JSON json_t *line = json_from_new_mark(&server.plan.origin, &mark);
	int written = marks_write(&file, mark);

	if (written > 0)
		server.audit_broken = server_log("mark", line) < 0;
	return written;
}

int
narrowing_note_reply(const struct plan_egress *grant, const char *from)
{
	FOR_EACH_IN(source, server.plan.sources)
		if (grant->grant && strings_contain(&source->grants, grant->grant) &&
		    !marks_find(&file.marks, source->name))
			TRY(mark_session(source->name, grant->grant, from));
	return 0;
}

const char *
narrowing_explain(struct arena *arena, const char *reason, const char *message)
{
	if (fnmatch("@(host|path|method|capability|upgrade)", reason, FNM_EXTMATCH) != 0)
		return arena_copy(arena, message);
	FOR_EACH_IN(mark, file.marks) {
		const struct plan_source *source = plan_find_source(&server.plan, mark->source);

		if (!same(mark->source, MARK_PRIVATE) && (!source || source->takes.count > 0))
			return arena_printf(arena, "%s This %s.", message, say_taken(arena, mark));
	}
	return arena_copy(arena, message);
}
