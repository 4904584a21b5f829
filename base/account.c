#include "base/account.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"

#define TEXT_MAX (16 << 20)
#define MEMORY_MS 1000 /* for which an answer stands */

static void
read_file(const char *path, struct buffer *text)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	buffer_read_all(text, fd);
}

/* By name or, if that is NULL, by uid. From memory, fgetpwent() makes no call for each line. */
static const struct passwd *
search(const struct buffer *text, const char *name, uid_t uid)
{
	FILE *lines = fmemopen((char *)buffer_bytes(text), buffer_length(text), "r");
	const struct passwd *account = NULL;

	while (lines && (account = fgetpwent(lines)))
		if (name ? same(account->pw_name, name) : account->pw_uid == uid)
			break;
	if (lines)
		(void)fclose(lines);
	return account;
}

/* Such as LDAP. systemd's module has nothing to ask where systemd does not run. */
static bool
has_other_sources(void)
{
	AUTO_BUFFER struct buffer text = { .limit = TEXT_MAX };
	AUTO_FREE char *sources = NULL;
	const char *line;
	char *rest;

	buffer_printf(&text, "\n");
	read_file("/etc/nsswitch.conf", &text);
	line = strstr(buffer_bytes(&text), "\npasswd:");
	if (!line)
		return true;
	line += strlen("\npasswd:");
	rest = sources = must(strndup(line, strcspn(line, "#\n")));
	for (const char *source; (source = strsep(&rest, " \t"));)
		if (*source && !same(source, "files") &&
		    !(same(source, "systemd") && access("/run/systemd/userdb", F_OK) < 0))
			return true;
	return false;
}

static const struct passwd *
find(const char *name, uid_t uid)
{
	AUTO_BUFFER struct buffer text = { .limit = TEXT_MAX };
	AUTO_ARENA struct arena arena = { 0 };
	const struct passwd *account;

	read_file("/etc/passwd", &text);
	account = search(&text, name, uid);
	if (account || !has_other_sources())
		return account;
	buffer_free(&text);
	program_ask((const char *[]){ program_find_system(&arena, "getent") ?: "", "passwd",
				      name ?: arena_printf(&arena, "%u", uid), NULL },
		    -1, &text);
	return search(&text, name, uid);
}

/* One request asks a dozen times where HOME is not set, and each time could cost a getent. */
const char *
account_home(struct arena *arena)
{
	static struct {
		char *home;
		uid_t uid;
		uint64_t until;
	} known;

	if (known.uid != geteuid() || clock_now_ms() >= known.until) {
		const struct passwd *account = find(NULL, geteuid());

		free(known.home);
		known.home =
			account && account->pw_dir[0] == '/' ? must(strdup(account->pw_dir)) : NULL;
		known.uid = geteuid();
		known.until = clock_deadline(MEMORY_MS);
	}
	return known.home ? arena_copy(arena, known.home) : NULL;
}

bool
account_is(const char *name, uid_t uid)
{
	const struct passwd *account = find(name, 0);

	return account && account->pw_uid == uid;
}
