/* osabox-proxy: one process that serves one run. See netproxy/client/protocol.h. */
#pragma once

#include "audit/audit.h"
#include "audit/denials.h"
#include "netproxy/client/client.h"
#include "plan/plan.h"
#include "secrets/swap.h"

#define SERVER_CONNECTIONS_MAX 512

/* Denials cost no budget, so these bound how many a run can cause, and how long each is. */
#define SERVER_DENIALS_MAX 1000
#define SERVER_LOGGED_TEXT_MAX 512

struct server {
	bool system; /* it is the system's proxy, and does not trust its owner */
	uid_t user;  /* whose run it serves */
	int state;   /* the directory of the authority and the budgets */
	struct sandbox_plan plan;
	struct secret *secrets;  /* one for each of plan.secrets */
	struct budget **budgets; /* one for each of plan.egress */
	struct tls_context *tls;
	struct audit audit;
	struct audit_denials logged_denials;
	unsigned denials;  /* at SERVER_DENIALS_MAX, nothing new is served */
	bool audit_broken; /* the last line could not be written, so nothing more may pass */
};

extern struct server server;

/* Serves until the owner has gone. The owner has been told of a failure. */
int server_run(bool system);

/* Appends to the audit log. The system's has many users' lines, so there `fields` gains `uid`. */
int server_log(const char *event, json_t *fields);

/* confine.c, in the order of their use. */
int confine_memory(void);     /* before any secret is read */
int confine_event_loop(void); /* before libuv makes its loop */
int confine_process(const struct sandbox_plan *plan, int writable); /* before any connection */

/* listen.c */
int listen_start(const int fds[PROXY_LISTENERS]);

/* owner.c: one packet, as it is. */
int owner_send(const void *packet, size_t length);

/* system.c, in the order of their use. */
int system_admit(void); /* fills the user, the plan, the state and the log, or refuses */
int system_offer(void);
int system_take_listeners(int listeners[PROXY_LISTENERS]); /* 0 if the caller has left instead */
