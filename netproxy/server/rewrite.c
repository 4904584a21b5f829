#include "netproxy/server/rewrite.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"

/* These concern one connection, or the framing, which is ours to choose. */
static const char *const own_fields[] = {
	"Connection",
	"Keep-Alive",
	"Proxy-Authenticate",
	"Proxy-Authorization",
	"Proxy-Connection",
	"TE",
	"Transfer-Encoding",
	"Upgrade",
	"Content-Length",
	"Host",
	"Alt-Svc",
	"Sec-WebSocket-Extensions",
	NULL,
};

/* With these a key could come back in pieces, or compressed. */
static const char *const hiding_fields[] = {
	"Range", "If-Range", "Request-Range", "Accept-Encoding", NULL,
};

/* With these an origin may serve another host or path than the one that was judged. */
static const char *const rerouting_fields[] = {
	"Forwarded", "X-Forwarded-Host", "X-Original-URL", "X-Rewrite-URL", NULL,
};

static const char *const method_fields[] = {
	"X-HTTP-Method-Override",
	"X-HTTP-Method",
	"X-Method-Override",
	NULL,
};

/* Behind CGI and its heirs, "_" and "-" are one character. */
static bool
same_name(const char *a, const char *b)
{
	for (; *a && (tolower(*a) == tolower(*b) || (*a == '_' && *b == '-')); a++)
		b++;
	return !*a && !*b;
}

static bool
is_among(const char *name, const char *const *names)
{
	while (*names && !same_name(name, *names))
		names++;
	return *names != NULL;
}

static bool
passes(const struct http_message *message, const char *name)
{
	return !is_among(name, own_fields) && !http_lists(message, "Connection", name);
}

bool
rewrite_overrides_method(const struct http_message *request)
{
	FOR_EACH_IN(field, request->headers)
		if (is_among(field->name, method_fields))
			return true;
	return false;
}

/* With If-Range, a client says that it can take the whole instead. */
bool
rewrite_loses_range(const struct exchange *exchange)
{
	if (!exchange->scrubbed || http_find(&exchange->request, "If-Range"))
		return false;
	FOR_EACH_IN(field, exchange->request.headers)
		if (same_name(field->name, "Range") && strcasecmp(field->value, "bytes=0-") != 0)
			return true;
	return false;
}

static bool
is_given(const struct exchange *exchange, const struct plan_egress *grant, size_t secret)
{
	return grant &&
	       rules_give_secret(grant, &server.plan.secrets.items[secret], &exchange->target);
}

/* An origin may give back under one grant what it was sent under another. */
static bool
may_come_back(const struct exchange *exchange, size_t secret)
{
	FOR_EACH_IN(grant, server.plan.egress)
		if (is_given(exchange, grant, secret))
			return true;
	return false;
}

/* `header` is where the placeholder was found, or NULL for the URL. */
static const char *
advise(struct exchange *exchange, const struct secret *secret, bool given, const char *header)
{
	const char *host = exchange->target.host;
	const char *headers = strings_join(&exchange->arena, &secret->headers, " or ");

	if (!given)
		return arena_printf(&exchange->arena,
				    "%s got the placeholder of [secret %s] and not the key, which "
				    "goes only to its `hosts`, under a grant that lists it.",
				    host, secret->name);
	if (!header)
		return arena_printf(
			&exchange->arena,
			"%s got the placeholder of [secret %s] in a URL, where the key is "
			"never put. Send it in %s, or ask a human to name another "
			"header with `header =`.",
			host, secret->name, headers);
	return arena_printf(
		&exchange->arena,
		"%s got the placeholder and not the key, which goes only in %s. Send it "
		"there, or ask a human to set `header = %.100s` in [secret %s].",
		host, headers, header, secret->name);
}

static void
find_misuse(struct exchange *exchange, const struct secret *secret, bool given)
{
	const char *header = NULL;
	bool used = false;

	FOR_EACH_IN(field, exchange->request.headers) {
		if (!swap_mentions(secret, field->value))
			continue;
		if (given && secret_goes_in(secret, field->name))
			used = true;
		else
			header = field->name;
	}
	if (!header && !swap_mentions(secret, exchange->path))
		return;
	strings_add(&exchange->arena, &exchange->misused, secret->name);
	if (!used)
		exchange->advice = advise(exchange, secret, given, header);
}

void
rewrite_find_secrets(struct exchange *exchange)
{
	for (size_t i = 0; i < server.plan.secrets.count; i++) {
		if (exchange->grant && may_come_back(exchange, i)) {
			swap_add(&exchange->swap, &server.secrets[i]);
			exchange->scrubbed = true;
		}
		find_misuse(exchange, &server.secrets[i], is_given(exchange, exchange->grant, i));
	}
}

/* The swap also holds secrets that are only to be scrubbed. A value that asks for one gets none. */
static int
write_value(struct exchange *exchange, const struct http_field *field, struct buffer *out)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings used = { 0 };

	for (size_t i = 0; exchange->scrubbed && i < server.plan.secrets.count; i++) {
		const struct secret *secret = &server.secrets[i];

		if (!secret_goes_in(secret, field->name) || !swap_mentions(secret, field->value) ||
		    !may_come_back(exchange, i))
			continue;
		if (!is_given(exchange, exchange->grant, i))
			return buffer_printf(out, "%s", field->value);
		strings_add(&arena, &used, secret->name);
	}
	if (used.count == 0)
		return buffer_printf(out, "%s", field->value);
	FOR_EACH_IN(name, used)
		if (!strings_contain(&exchange->secrets, *name))
			strings_add(&exchange->arena, &exchange->secrets, *name);
	return swap_substitute(&exchange->swap, field->name, field->value, out);
}

static int
write_response_fields(const struct exchange *exchange, const struct http_fields *fields,
		      struct buffer *out)
{
	FOR_EACH_IN(field, *fields) {
		bool no_ranges = exchange->scrubbed && same_name(field->name, "Accept-Ranges");

		if (passes(&exchange->response, field->name))
			TRY(buffer_printf(out, "%s: %s\r\n", field->name,
					  no_ranges ? "none" : field->value));
	}
	return 0;
}

static int
write_framing(enum http_framing framing, uint64_t length, struct buffer *out)
{
	if (framing == HTTP_BY_LENGTH)
		return buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", length);
	return framing == HTTP_BY_CHUNKS ? buffer_printf(out, "Transfer-Encoding: chunked\r\n") : 0;
}

static int
write_content(enum http_framing framing, const char *bytes, size_t length, struct buffer *out)
{
	if (framing != HTTP_BY_CHUNKS || length == 0)
		return buffer_add(out, bytes, length);
	TRY(buffer_printf(out, "%zx\r\n", length));
	TRY(buffer_add(out, bytes, length));
	return buffer_add(out, "\r\n", 2);
}

int
rewrite_request_head(struct exchange *exchange, struct buffer *out)
{
	const struct http_message *request = &exchange->request;

	TRY(buffer_printf(out, "%s %s HTTP/1.1\r\nHost: %s", exchange->method, exchange->path,
			  target_text(&exchange->target).text));
	FOR_EACH_IN(field, request->headers) {
		if (!passes(request, field->name) || is_among(field->name, rerouting_fields) ||
		    (exchange->scrubbed && is_among(field->name, hiding_fields)))
			continue;
		TRY(buffer_printf(out, "\r\n%s: ", field->name));
		TRY(write_value(exchange, field, out));
	}
	TRY(buffer_printf(out, "\r\n%s",
			  exchange->scrubbed ? "Accept-Encoding: identity\r\n" : ""));
	TRY(buffer_printf(out, "%s", exchange->websocket ? UPGRADE : ""));
	TRY(write_framing(request->framing, request->length, out));
	return buffer_add(out, "\r\n", 2);
}

int
rewrite_request_body(struct exchange *exchange, const char *bytes, size_t length, bool last,
		     struct buffer *out)
{
	const struct http_message *request = &exchange->request;

	TRY(write_content(request->framing, bytes, length, out));
	if (!last || request->framing != HTTP_BY_CHUNKS)
		return 0;
	TRY(buffer_printf(out, "0\r\n"));
	FOR_EACH_IN(field, request->trailers)
		if (passes(request, field->name) && !is_among(field->name, hiding_fields) &&
		    !is_among(field->name, rerouting_fields) &&
		    !is_among(field->name, method_fields))
			TRY(buffer_printf(out, "%s: %s\r\n", field->name, field->value));
	return buffer_add(out, "\r\n", 2);
}

/* Appends lines that came from the origin. */
static int
write_scrubbed(struct exchange *exchange, const struct buffer *lines, struct buffer *out)
{
	AUTO_BUFFER struct buffer clean = { 0 };

	if (exchange->scrubbed) {
		clean.limit = swap_room(&exchange->swap, buffer_length(lines));
		TRY(swap_scrub(&exchange->swap, buffer_bytes(lines), buffer_length(lines), true,
			       &clean));
		lines = &clean;
	}
	return buffer_add(out, buffer_bytes(lines), buffer_length(lines));
}

int
rewrite_response_head(struct exchange *exchange, struct buffer *out)
{
	const struct http_message *response = &exchange->response;
	const char *length = http_find(response, "Content-Length");
	AUTO_BUFFER struct buffer lines = { .limit = 2 * HTTP_HEAD_MAX };
	AUTO_BUFFER struct buffer head = { .limit = buffer_room(out) };

	TRY(buffer_printf(&lines, "%s\r\n", response->phrase));
	TRY(write_response_fields(exchange, &response->headers, &lines));
	/* After HEAD, or with 304, it tells of the body that was not sent. */
	if (length && response->framing == HTTP_NO_BODY && response->status >= 200 &&
	    response->status != 204)
		TRY(buffer_printf(&lines, "Content-Length: %s\r\n", length));

	TRY(buffer_printf(&head, "HTTP/1.1 %u ", response->status));
	TRY(write_scrubbed(exchange, &lines, &head));
	TRY(buffer_printf(&head, "%s", response->status == 101 ? UPGRADE : ""));
	TRY(write_framing(exchange->framing, response->length, &head));
	TRY(buffer_printf(&head, "%s\r\n", exchange->last ? "Connection: close\r\n" : ""));
	return buffer_add(out, buffer_bytes(&head), buffer_length(&head));
}

int
rewrite_response_body(struct exchange *exchange, const char *bytes, size_t length, bool last,
		      struct buffer *out)
{
	AUTO_BUFFER struct buffer trailers = { .limit = 2 * HTTP_HEAD_MAX };
	AUTO_BUFFER struct buffer clean = { 0 };

	if (exchange->scrubbed) {
		clean.limit = swap_room(&exchange->swap, length);
		TRY(swap_scrub(&exchange->swap, bytes, length, last, &clean));
		bytes = buffer_bytes(&clean);
		length = buffer_length(&clean);
	}
	TRY(write_content(exchange->framing, bytes, length, out));
	if (!last || exchange->framing != HTTP_BY_CHUNKS)
		return 0;
	TRY(write_response_fields(exchange, &exchange->response.trailers, &trailers));
	TRY(buffer_printf(out, "0\r\n"));
	TRY(write_scrubbed(exchange, &trailers, out));
	return buffer_add(out, "\r\n", 2);
}
