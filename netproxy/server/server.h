/* osabox-proxy: one process that serves one run. See netproxy/client/protocol.h. */
#pragma once

#include "audit/audit.h"
#include "audit/denials.h"
#include "netproxy/client/client.h"
#include "plan/plan.h"
#include "secrets/swap.h"

#define SERVER_CONNECTIONS_MAX 512

/*
 * Denials cost no budget, so these bound how many a run can cause in one period, and how long each
 * is. The count begins anew, since a session may last for weeks.
 */
#define SERVER_DENIALS_MAX 1000
#define SERVER_DENIALS_MINUTES 10
#define SERVER_LOGGED_TEXT_MAX 512

struct server_denials {
	unsigned all, lookups;
	struct audit_denials logged; /* but for lookups, which would crowd the others out */
	uint64_t until;              /* the end of the period */
};

struct server {
	bool system; /* it is the system's proxy, and does not trust its supervisor */
	uid_t user;  /* whose run it serves */
	int state;   /* the directory of the authority and the budgets */
	struct sandbox_plan plan;
	struct secret *secrets;  /* one for each of plan.secrets */
	struct budget **budgets; /* one for each of plan.egress */
	struct tls_context *tls;
	struct audit audit;
	struct server_denials denials; /* read it with exchanges_denied() */
	bool audit_broken; /* the last line could not be written, so nothing more may pass */
};

extern struct server server;

/* Appends to the audit log. The system's has many users' lines, so there `fields` gains `uid`. */
int server_log(const char *event, json_t *fields);
