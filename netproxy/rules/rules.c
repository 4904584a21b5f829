/* Matches a request against the plan's entries, which are spelled as policy/host.c leaves them. */
#include "netproxy/rules/rules.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "netproxy/rules/url_path.h"

#define QUOTED_MAX 100     /* bytes of a client's text in a message */
#define LISTED_MAX 800     /* bytes of the list of what is allowed */
#define GRANT_NAME_MAX 100 /* so that the remedy always fits */

/* How far a grant goes along with a request. The best of them explains a refusal. */
enum fit {
	FIT_NOTHING,
	FIT_HOST,
	FIT_PATH,
	FIT_ANY_HOST, /* it permits the request, but a grant that names the host comes first */
	FIT_WHOLE,
};

struct request {
	const struct target *target;
	const char *method, *path;
	struct target_text authority;
	const char *decoded;   /* the path */
	const char *ambiguity; /* of the path, or NULL */
};

/* An address fits no wildcard but "*": a policy's names do not end in a number or a bracket. */
static bool
pattern_matches(const char *pattern, size_t length, const char *text)
{
	size_t text_length = strlen(text);

	if (*pattern != '*')
		return text_length == length && memcmp(pattern, text, length) == 0;
	return text_length >= length &&
	       memcmp(pattern + 1, text + text_length - (length - 1), length - 1) == 0;
}

static bool
entry_names(const char *entry, const struct target_text *authority)
{
	return pattern_matches(entry, strcspn(entry, "/"), authority->text);
}

static bool
list_names(const struct strings *list, const struct target *target)
{
	struct target_text authority = target_text(target);

	FOR_EACH_IN(entry, *list)
		if (entry_names(*entry, &authority))
			return true;
	return false;
}

static bool
entry_covers_path(const char *entry, const struct request *request)
{
	AUTO_FREE char *prefix = NULL;

	if (!strchr(entry, '/'))
		return true;
	if (request->ambiguity)
		return false;
	prefix = url_path_decode(strchr(entry, '/'));
	return starts_with(request->decoded, prefix) &&
	       strchr("/", request->decoded[strlen(prefix)]);
}

static bool
permits_method(const struct plan_egress *grant, const struct request *request)
{
	if (grant->methods.count == 0 || strings_contain(&grant->methods, request->method))
		return true;
	/* A server that decodes the path before it passes it on would see it end at %3F or %23. */
	if (!same(request->method, "POST") || request->ambiguity || strpbrk(request->decoded, "?#"))
		return false;
	FOR_EACH_IN(entry, grant->post)
		if (entry_names(*entry, &request->authority) &&
		    fnmatch(strchrnul(*entry, '/'), request->decoded, FNM_PATHNAME) == 0)
			return true;
	return false;
}

static enum fit
grant_fit(const struct plan_egress *grant, const struct request *request)
{
	enum fit fit = FIT_NOTHING;

	if (list_names(&grant->tunnel, request->target))
		return FIT_WHOLE;
	FOR_EACH_IN(entry, grant->allow) {
		if (!entry_names(*entry, &request->authority))
			continue;
		fit = FIT_HOST;
		if (!entry_covers_path(*entry, request))
			continue;
		if (!permits_method(grant, request))
			return FIT_PATH;
		return same(*entry, PLAN_ANY_HOST) ? FIT_ANY_HOST : FIT_WHOLE;
	}
	return fit;
}

static bool
grant_has_secret(const struct sandbox_plan *plan, const struct plan_egress *grant,
		 const struct target *target)
{
	FOR_EACH_IN(secret, plan->secrets)
		if (rules_give_secret(grant, secret, target))
			return true;
	return false;
}

static const char *
quote(struct arena *arena, const char *text, size_t length)
{
	AUTO_FREE char *shown = text_escape(arena_copy_bytes(arena, text, MIN(length, QUOTED_MAX)));

	return arena_printf(arena, "%s%s", shown, length > QUOTED_MAX ? "..." : "");
}

struct listing {
	struct strings shown;
	size_t length, left_out;
};

static void
listing_add(struct arena *arena, struct listing *listing, const struct strings *entries,
	    const struct target_text *only)
{
	FOR_EACH_IN(entry, *entries) {
		size_t length = listing->length + strlen(*entry) + strlen(", ");

		if ((only && !entry_names(*entry, only)) ||
		    strings_contain(&listing->shown, *entry))
			continue;
		if (length > LISTED_MAX) {
			listing->left_out++;
			continue;
		}
		strings_add(arena, &listing->shown, *entry);
		listing->length = length;
	}
}

/* Every entry, or `only` those of one host. */
static const char *
list_allowed(struct arena *arena, const struct sandbox_plan *plan, const struct target_text *only)
{
	struct listing listing = { 0 };
	const char *shown;

	FOR_EACH_IN(grant, plan->egress) {
		listing_add(arena, &listing, &grant->allow, only);
		listing_add(arena, &listing, &grant->tunnel, only);
		listing_add(arena, &listing, &grant->tcp, only);
	}
	shown = strings_join(arena, &listing.shown, ", ");
	if (listing.left_out > 0)
		return arena_printf(arena, "%s and %zu more", shown, listing.left_out);
	return *shown ? shown : "nothing";
}

static const char *
remedy(struct arena *arena, const struct plan_egress *grant)
{
	if (!grant)
		return "Ask a human to add it to a grant in the policy.";
	if (!grant->grant)
		return "Ask a human to add it with --allow.";
	return arena_printf(arena, "Ask a human to add it to [grant %.*s].", GRANT_NAME_MAX,
			    grant->grant);
}

PRINTF_LIKE(3)
static void
refuse(struct ruling *ruling, const char *reason, const char *format, ...)
{
	va_list arguments;

	ruling->reason = reason;
	va_start(arguments, format);
	vsnprintf(ruling->message, sizeof(ruling->message), format, arguments);
	va_end(arguments);
}

static void
explain(const struct sandbox_plan *plan, const struct request *request,
	const struct plan_egress *nearest, enum fit fit, struct ruling *ruling)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *host = request->authority.text, *ask = remedy(&arena, nearest);
	/* The query is left out: it may hold a token. */
	const char *path = quote(&arena, request->path, strcspn(request->path, "?"));

	if (fit == FIT_NOTHING)
		refuse(ruling, "host", "%s is not on the allowlist. Allowed: %s. %s", host,
		       list_allowed(&arena, plan, NULL), ask);
	else if (fit == FIT_PATH)
		refuse(ruling, "method", "the method %s is not allowed for %s%s. Allowed: %s. %s",
		       quote(&arena, request->method, strlen(request->method)), host, path,
		       strings_join(&arena, &nearest->methods, ", "), ask);
	else if (request->ambiguity)
		refuse(ruling, "path",
		       "%s%s has %s, which servers read in different ways. Allowed: %s. Write the "
		       "path plainly, or ask a human to allow the whole host.",
		       host, path, request->ambiguity,
		       list_allowed(&arena, plan, &request->authority));
	else
		refuse(ruling, "path", "%s%s is not on the allowlist. Allowed: %s. %s", host, path,
		       list_allowed(&arena, plan, &request->authority), ask);
}

void
rules_judge(const struct sandbox_plan *plan, const struct target *target, const char *method,
	    const char *path, struct ruling *ruling)
{
	AUTO_FREE char *decoded = url_path_decode(path);
	const struct request request = {
		target, method, path, target_text(target), decoded, url_path_ambiguity(path),
	};
	const struct plan_egress *nearest = NULL;
	enum fit best = FIT_NOTHING;

	ruling->grant = NULL;
	ruling->reason = NULL;
	ruling->message[0] = '\0';
	FOR_EACH_IN(grant, plan->egress) {
		enum fit fit = grant_fit(grant, &request);

		if (!nearest || fit > best) {
			nearest = grant;
			best = fit;
		}
		if (fit >= FIT_ANY_HOST && grant_has_secret(plan, grant, target)) {
			nearest = grant;
			break;
		}
	}
	if (best < FIT_ANY_HOST)
		explain(plan, &request, nearest, best, ruling);
	else if (!url_path_is_valid(path) && !(same(method, "OPTIONS") && same(path, "*")))
		refuse(ruling, "path",
		       "the path of a request to %s must start with /, "
		       "and have no blank or control character. Write those as %%XX.",
		       request.authority.text);
	else
		ruling->grant = nearest;
}

const struct plan_egress *
rules_find_tunnel(const struct sandbox_plan *plan, const struct target *target)
{
	FOR_EACH_IN(grant, plan->egress)
		if (list_names(&grant->tunnel, target))
			return grant;
	return NULL;
}

static void
refuse_host(const struct sandbox_plan *plan, const struct target *target, struct ruling *ruling)
{
	const struct request request = { target, "", "", .authority = target_text(target) };

	ruling->grant = NULL;
	explain(plan, &request, plan->egress.count ? plan->egress.items : NULL, FIT_NOTHING,
		ruling);
}

void
rules_judge_tcp(const struct sandbox_plan *plan, const struct target *target, struct ruling *ruling)
{
	FOR_EACH_IN(grant, plan->egress) {
		ruling->grant = grant;
		if (list_names(&grant->tcp, target))
			return;
	}
	refuse_host(plan, target, ruling);
}

static bool
list_has_name(const struct strings *list, const char *name)
{
	FOR_EACH_IN(entry, *list)
		if (pattern_matches(*entry, strcspn(*entry, ":/"), name))
			return true;
	return false;
}

void
rules_judge_name(const struct sandbox_plan *plan, const char *name, struct ruling *ruling)
{
	struct target target = { .port = PLAN_HTTPS_PORT };
	bool is_name = target_parse(name, strlen(name), PLAN_HTTPS_PORT, &target) == 0 &&
		       !target_is_address(&target);

	FOR_EACH_IN(grant, plan->egress) {
		ruling->grant = grant;
		if (is_name &&
		    (list_has_name(&grant->allow, name) || list_has_name(&grant->tunnel, name) ||
		     list_has_name(&grant->tcp, name)))
			return;
	}
	text_copy(target.host, sizeof(target.host), name);
	refuse_host(plan, &target, ruling);
}

bool
rules_list(const struct sandbox_plan *plan, const struct target *target)
{
	FOR_EACH_IN(grant, plan->egress)
		if (list_names(&grant->allow, target) || list_names(&grant->tunnel, target) ||
		    list_names(&grant->tcp, target))
			return true;
	return false;
}

bool
rules_give_secret(const struct plan_egress *grant, const struct plan_secret *secret,
		  const struct target *target)
{
	return strings_contain(&grant->secrets, secret->name) && list_names(&secret->hosts, target);
}

static bool
read_pin(const char *text, struct sockaddr_storage *address)
{
	struct sockaddr_in four = { .sin_family = AF_INET };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6 };
	struct target pin;

	if (target_parse(text, strlen(text), 0, &pin) < 0)
		return false;
	four.sin_port = six.sin6_port = htons(pin.port);
	*address = (struct sockaddr_storage){ 0 };
	if (inet_pton(AF_INET, pin.host, &four.sin_addr) == 1)
		memcpy(address, &four, sizeof(four));
	else if (inet_pton(AF_INET6, pin.host, &six.sin6_addr) == 1)
		memcpy(address, &six, sizeof(six));
	return address->ss_family != AF_UNSPEC;
}

bool
rules_find_pin(const struct plan_egress *grant, const struct target *target,
	       struct sockaddr_storage *address)
{
	const char *best = NULL;
	size_t best_rank = 0;

	/* The host's own name wins, and then the longest wildcard. */
	FOR_EACH_IN(entry, grant->resolve) {
		size_t length = strcspn(*entry, "="), rank = **entry == '*' ? length : SIZE_MAX;

		if ((*entry)[length] && rank > best_rank &&
		    pattern_matches(*entry, length, target->host)) {
			best = *entry + length + 1;
			best_rank = rank;
		}
	}
	return best && read_pin(best, address);
}
