/*
 * The Model Context Protocol, as a front end on one session.
 *
 *   the connection (gateway/rpc/)     reads lines, and keeps the session there      server.c
 *    `- worker                        one call of a tool, as the session's client   tools.c
 *
 * catalog.c says what the tools are, excerpt.c cuts output down to size, and elicit.c asks the
 * user about requests that need approval.
 */
#pragma once

#include "policy/request/asked.h"

struct mcp {
	const struct request *request; /* from the command line; `session` is the name */
	int (*start)(void *context);   /* starts or joins the session; 1 if it is new */
	void *context;
};

/* Serves a client on stdin and stdout, and then stops a session that it has started. */
int mcp_serve(const struct mcp *mcp);
