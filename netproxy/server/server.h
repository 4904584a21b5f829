/* osabox-proxy: one process that serves one run. See netproxy/door/protocol.h. */
#pragma once

#include "plan/audit/audit.h"
#include "plan/plan.h"
#include "secrets/swap.h"

#define SERVER_CONNECTIONS_MAX 512

/* Denials cost no budget, and without these they could push all else out of the audit log. */
#define SERVER_DENIALS_MAX 1000
#define SERVER_LOGGED_TEXT_MAX 512

struct server {
	struct plan plan;
	struct secret *secrets;  /* one for each of plan.secrets */
	struct budget **budgets; /* one for each of plan.egress */
	struct tls_context *tls;
	struct audit audit;
	unsigned denials;  /* at SERVER_DENIALS_MAX, nothing new is served */
	bool audit_broken; /* the last line could not be written, so nothing more may pass */
};

extern struct server server;

/* Serves until the owner has gone. The owner has been told of a failure. */
int server_run(void);

/* confine.c. The first comes before any secret is read, the second before any connection. */
int confine_memory(void);
int confine_process(const struct plan *plan, int state);

/* listen.c */
int listen_start(void);
