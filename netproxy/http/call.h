/*
 * How a sandbox invokes a capability: a POST of the arguments to CALL_URL NAME on the proxy's
 * socket. A status of 200 comes with the result, and any other with one line that says why.
 */
#pragma once

#define CALL_SCHEME "osabox"
#define CALL_AUTHORITY "call"
#define CALL_URL CALL_SCHEME "://" CALL_AUTHORITY "/"

/* Of the arguments and of the result. Each must fit a packet, with the fields around it. */
#define CALL_JSON_MAX 60000
/* Parsers recurse, and the gateway's may have less room than ours. */
#define CALL_DEPTH_MAX 64

enum call_status {
	CALL_DONE = 200,
	CALL_MALFORMED = 400,
	CALL_REFUSED = 403,
	CALL_TOO_LARGE = 413,
	CALL_FAILED = 422, /* the function itself gave an error */
	CALL_BAD_ANSWER = 502,
	CALL_NO_ANSWER = 504,
};
