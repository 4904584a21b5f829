#include "run/complaints.h"

#include "base/path.h"
#include "base/text.h"

#define BLANKS " \t\r"

/* The first that a line has decides. A host follows the phrases that end in a space. */
static const struct phrase {
	const char *words;
	enum finding_kind kind;
} phrases[] = {
	{ "Read-only file system", FINDING_WRITE },
	{ "Device or resource busy", FINDING_WRITE },
	{ "Directory nonexistent", FINDING_WRITE },
	{ "Permission denied", FINDING_CLOSED },
	{ "No such file", FINDING_MISSING },
	{ ": command not found", FINDING_EXEC },
	{ ": not found", FINDING_EXEC },
	{ "Could not resolve host: ", FINDING_HOST },
	{ "getaddrinfo ENOTFOUND ", FINDING_HOST },
	{ "getaddrinfo EAI_AGAIN ", FINDING_HOST },
	{ "Temporary failure in name resolution", FINDING_HOST },
	{ "Name or service not known", FINDING_HOST },
};

static const struct {
	const char *open, *close;
} quotes[] = { { "'", "'" }, { "‘", "’" }, { "\"", "\"" } };

/* What the line quotes, as Python and Node do; or else the word before ": ", as perror() does. */
static char *
find_subject(char *line, char *phrase)
{
	char *start, *end;

	FOR_EACH(quote, quotes) {
		for (start = line; (start = strstr(start, quote->open)); start++) {
			char *text = start + strlen(quote->open);

			if (start > line && start[-1] == ' ' &&
			    (end = strstr(text, quote->close))) {
				*end = '\0';
				return text;
			}
		}
	}
	for (end = phrase; end > line && strchr(": ", end[-1]);)
		end--;
	*end = '\0';
	start = strrchr(line, ' ');
	return start ? start + 1 : line;
}

static void
read_line(struct arena *arena, char *line, const char *directory, struct findings *findings)
{
	FOR_EACH(phrase, phrases) {
		char *at = strcasestr(line, phrase->words), *subject;

		if (!at)
			continue;
		if (phrase->kind == FINDING_HOST) {
			subject = at + strlen(phrase->words);
			subject[subject[-1] == ' ' ? strcspn(subject, BLANKS ";,)") : 0] = '\0';
			findings_add(findings, FINDING_HOST, subject);
			return;
		}
		subject = find_subject(line, at);
		if (*subject && phrase->kind == FINDING_EXEC && !strchr(subject, '/'))
			findings_add(findings, FINDING_PROGRAM, subject);
		else if (*subject)
			findings_add(findings, phrase->kind,
				     path_normalize(arena, directory, subject));
		return;
	}
}

void
complaints_find(const char *bytes, size_t length, const char *directory, struct findings *findings)
{
	AUTO_ARENA struct arena arena = { 0 };
	size_t kept = MIN(length, COMPLAINTS_BYTES);
	char *text = arena_copy_bytes(&arena, bytes + length - kept, kept), *line;

	for (size_t i = 0; i < kept; i++)
		if (text[i] == '\0')
			text[i] = '\n';
	while ((line = strsep(&text, "\n")))
		read_line(&arena, line, directory, findings);
}
