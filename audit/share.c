/*
 * Only one session at a time can have written more than all others, so one count is enough, as in
 * the Boyer-Moore majority vote: the leader's lines add to its lead, and all others take from it.
 */
#include "audit/share.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "plan/json.h"

#define FORMAT "osashar1"

/* The whole file, in the host's byte order. Anything else in it counts as no lead. */
struct share {
	char format[8];
	uint64_t lead;
	char leader[NAME_MAX + 17]; /* "" is nobody */
};

/*
 * The system's proxy writes for other users, who could each name any number of sessions, so there
 * the user counts. A line without a session is nobody's: each such run is a session of its own.
 */
static void
name_writer(const json_t *fields, char *name, size_t size)
{
	const json_t *uid = json_object_get(fields, "uid");
	const char *session = json_get_text(fields, "session");

	if (uid && json_integer_value(uid) != geteuid())
		snprintf(name, size, "user %lld", json_integer_value(uid));
	else if (session)
		snprintf(name, size, "session %.*s", NAME_MAX, session);
}

static bool
read_share(int file, struct share *share)
{
	return pread(file, share, sizeof(*share), 0) == sizeof(*share) &&
	       memcmp(share->format, FORMAT, sizeof(share->format)) == 0;
}

bool
audit_share_take(int directory, bool log_is_empty, const json_t *fields, size_t length)
{
	AUTO_CLOSE int file = -1;
	struct share share;
	char writer[sizeof(share.leader)] = "";

	name_writer(fields, writer, sizeof(writer));
	file = fd_open(directory, AUDIT_SHARE_NAME, O_RDWR | O_NONBLOCK | (*writer ? O_CREAT : 0),
		       *writer ? 0600 : 0, RESOLVE_NO_SYMLINKS);
	if (file < 0)
		return true;
	if (log_is_empty || !read_share(file, &share)) {
		memset(&share, 0, sizeof(share));
		memcpy(share.format, FORMAT, sizeof(share.format));
	}
	if (*writer && memcmp(writer, share.leader, sizeof(writer)) == 0) {
		if (share.lead >= AUDIT_SHARE_LEAD)
			return false;
		share.lead += length;
	} else if (share.lead >= length) {
		share.lead -= length;
	} else {
		share.lead = length - share.lead;
		memcpy(share.leader, writer, sizeof(writer));
	}
	(void)!pwrite(file, &share, sizeof(share), 0);
	return true;
}
