/*
 * A session's process. It owns one run, whose sandbox is kept, and serves its user's clients.
 *
 *     osabox session exec ─┐
 *     a gateway's worker ──┴─► session ──► init ──► a reaper for each job ──► command
 *     127.0.0.1:PORT ────────►    └──► proxy
 */
#pragma once

#include "launcher/sandbox.h"
#include "policy/request/asked.h"

/* What a session is started with. */
struct session_spec {
	struct request request; /* `session` is its name */
	const char *policy;     /* these two are as for policy_refresh() */
	bool system;
	enum launcher_via via;
};

/*
 * Serves in the directory that place_claim_session() gave. Sends REPLY_DONE on `starter` once the
 * sandbox stands, or REPLY_REFUSED.
 */
void session_serve(const struct session_spec *spec, int directory, int starter);
