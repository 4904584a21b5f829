/* Finds the policy in force and reads it. A file that cannot be read is never passed over. */
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "policy/built_in.h"
#include "policy/draft.h"

#define SYSTEM_POLICY PLACE_SYSTEM_CONFIG "/policy.ini"

static int
parse(const char *text, size_t length, const char *path, bool whole, struct policy *policy)
{
	struct policy parsed = { 0 };
	struct draft draft = { .policy = &parsed, .whole = whole };
	int code;

	if (length > POLICY_SIZE_MAX)
		return error_set(-EFBIG,
				 "%s is larger than %s, the limit for a policy. Shorten it.", path,
				 units_size(POLICY_SIZE_MAX).text);
	code = draft_parse(&draft, text, length);
	if (code == 0)
		code = draft_finish(&draft);
	draft_free(&draft);
	if (code < 0) {
		policy_free(&parsed);
		return error_set(code, "%s:%u: %s", path, draft.line, error_text());
	}
	parsed.path = arena_copy(&parsed.arena, path);
	parsed.text = arena_copy_bytes(&parsed.arena, text, length);
	parsed.length = length;
	parsed.whole = whole ? NULL : arena_alloc(&parsed.arena, sizeof(*parsed.whole));
	*policy = parsed;
	return 0;
}

int
policy_parse(const char *text, size_t length, const char *path, struct policy *policy)
{
	return parse(text, length, path, false, policy);
}

int
policy_with_presets(const struct policy *policy, const struct policy **whole)
{
	*whole = policy->whole ? policy->whole : policy;
	if (!policy->whole || policy->whole->text)
		return 0;
	return parse(policy->text, policy->length, policy->path, true, policy->whole);
}

void
policy_free(struct policy *policy)
{
	if (policy->whole)
		arena_free(&policy->whole->arena);
	arena_free(&policy->arena);
	*policy = (struct policy){ 0 };
}

/* Returns the errno alone. A pipe will do, but one that nobody writes to must not hang a start. */
static int
read_text(const char *path, struct buffer *text)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	int code;

	if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
		return -errno;
	code = buffer_read_all(text, fd);
	return code == -EMSGSIZE ? 0 : code; /* the buffer's limit is past policy_parse()'s */
}

/* Parsing takes far longer than comparing. A policy with a fault leaves none. */
static int
adopt(const char *text, size_t length, const char *path, struct policy *policy)
{
	if (policy->text && policy->length == length && same(policy->path, path) &&
	    memcmp(policy->text, text, length) == 0)
		return 0;
	policy_free(policy);
	return policy_parse(text, length, path, policy);
}

static int
load_file(const char *path, const char *remedy, struct policy *policy)
{
	AUTO_BUFFER struct buffer text = { .limit = POLICY_SIZE_MAX + 1 };
	AUTO_ARENA struct arena arena = { 0 };
	int code = read_text(path, &text);

	if (code < 0)
		return error_set(code, "cannot read the policy \"%s\": %m. %s", path, remedy);
	/* Links stay in the path, so that a request can see one that a sandbox planted. */
	if (*path != '/') {
		AUTO_FREE char *here = getcwd(NULL, 0);

		if (!here)
			return error_set(-errno,
					 "cannot tell where \"%s\" is: %m. Give its absolute path.",
					 path);
		path += starts_with(path, "./") ? 2 : 0;
		path = arena_printf(&arena, "%s/%s", same(here, "/") ? "" : here, path);
	}
	return adopt(buffer_bytes(&text), buffer_length(&text), path, policy);
}

/* A dangling symlink, on the way or at the end, means that a policy was meant to be here. */
static bool
is_absent(struct arena *arena, const char *path)
{
	char *nearest = arena_copy(arena, path);
	struct stat status;
	bool absent = false;

	for (; lstat(nearest, &status) < 0; nearest = dirname(nearest)) {
		if ((errno != ENOENT && errno != ENOTDIR) || same(nearest, "/"))
			return false;
		absent = true;
	}
	return absent && (!S_ISLNK(status.st_mode) || stat(nearest, &status) == 0);
}

static void
add_usual_places(struct arena *arena, struct strings *paths)
{
	const char *directory = place_path(arena, PLACE_CONFIG);

	if (directory)
		strings_add(arena, paths, arena_printf(arena, "%s/policy.ini", directory));
	strings_add(arena, paths, SYSTEM_POLICY);
}

void
policy_places(struct arena *arena, struct strings *paths)
{
	const char *named = getenv(POLICY_VARIABLE);

	if (named && *named == '/')
		strings_add(arena, paths, named);
	add_usual_places(arena, paths);
}

static int
load_users(const char *path, struct policy *policy)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *named = getenv(POLICY_VARIABLE);
	struct strings usual = { 0 };

	if (path)
		return load_file(path, "Check the path given to --policy.", policy);
	if (named && *named == '/')
		return load_file(named, "Correct or unset " POLICY_VARIABLE ".", policy);
	if (named && *named)
		return error_set(
			-EINVAL,
			POLICY_VARIABLE
			" is \"%s\", but no policy is taken from the current "
			"directory, which a sandbox may have written. Give an absolute path.",
			named);
	add_usual_places(&arena, &usual);
	FOR_EACH_IN(place, usual)
		if (!is_absent(&arena, *place))
			return load_file(*place,
					 "Make it readable, correct HOME or XDG_CONFIG_HOME, or "
					 "give --policy.",
					 policy);
	return adopt(POLICY_BUILT_IN, strlen(POLICY_BUILT_IN), "built-in", policy);
}

int
policy_refresh(const char *path, bool system, struct policy *policy)
{
	AUTO_ARENA struct arena arena = { 0 };

	if (!system)
		return load_users(path, policy);
	if (!path && is_absent(&arena, SYSTEM_POLICY))
		return adopt(POLICY_BUILT_IN, strlen(POLICY_BUILT_IN), "built-in", policy);
	return load_file(path ?: SYSTEM_POLICY, "Ask the admin to make it readable.", policy);
}

int
policy_load(const char *path, struct policy *policy)
{
	*policy = (struct policy){ 0 };
	return load_users(path, policy);
}

/* The copy owns nothing, so it is either found to be the same or replaced. */
bool
policy_is_current(const char *path, bool system, const struct policy *policy)
{
	struct policy copy = { .text = policy->text,
			       .length = policy->length,
			       .path = policy->path };
	bool current = policy_refresh(path, system, &copy) == 0 && copy.text == policy->text;

	policy_free(&copy);
	return current;
}
