/*
 * An HTTP client whose only peer is the proxy. It names the whole URL in plain HTTP/1.1 on the
 * proxy's unix socket, and the proxy does the TLS, so each redirect is judged like any request.
 */
#pragma once

#include "tools/client/response.h"
#include "tools/client/url.h"

#define FETCH_REDIRECTS_MAX 10
#define FETCH_HEAD_MAX (64 << 10)
#define FETCH_BODY_MAX (64 << 20) /* of a request, and of an answer that becomes JSON */

struct fetch_request {
	struct arena *arena;
	const char *method;
	struct url url;
	struct http_fields headers;
	const struct buffer *body; /* or NULL */
};

/* These check what a user wrote. A header is "Name: value". */
int fetch_set_method(struct fetch_request *request, const char *method);
int fetch_add_header(struct fetch_request *request, const char *line);

/* The proxy's socket inside a sandbox, unless $OSABOX_PROXY_SOCKET names another. */
const char *fetch_socket_path(void);

/* Gives the final response to `sink`. Each redirect on the way changes `request`. */
int fetch_perform(const char *socket_path, struct fetch_request *request,
		  struct response_sink sink);
