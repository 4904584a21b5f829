/* Writes messages out anew, from what was understood of them, and swaps secrets on the way. */
#pragma once

#include "netproxy/server/exchange.h"

bool rewrite_overrides_method(const struct http_message *request);
void rewrite_find_secrets(struct exchange *exchange);
bool rewrite_loses_range(const struct exchange *exchange); /* one that the client relies on */
int rewrite_request_head(struct exchange *exchange, struct buffer *out);
int rewrite_request_body(struct exchange *exchange, const char *bytes, size_t length, bool last,
			 struct buffer *out);
int rewrite_response_head(struct exchange *exchange, struct buffer *out);
int rewrite_response_body(struct exchange *exchange, const char *bytes, size_t length, bool last,
			  struct buffer *out);
