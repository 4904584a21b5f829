/* What the sessions of one proxy share, and a session itself. Private to this folder. */
#pragma once

#include "netproxy/tls/certificate.h"
#include "netproxy/tls/tls.h"
#include "netproxy/tls/verify.h"

#define TLS_NAME_SIZE 256
#define TLS_HEADER_SIZE 5
#define TLS_LEAVES_MAX 64
#define TLS_VISITS_MAX 16

/* For messages: what most often keeps mbedTLS from reading a sound certificate. */
#define TLS_UNREADABLE "critical name constraints or an Ed25519 key"

struct tls_leaf {
	char host[TLS_NAME_SIZE];
	time_t issued;
	struct certificate certificate;
};

/* The roots of one file, and the settings for origins that must answer to them. */
struct tls_trust {
	struct tls_trust *next;
	char *path;
	mbedtls_x509_crt roots;
	int unreadable; /* how many certificates of the file mbedTLS passed over */
	mbedtls_ssl_config config;
};

/* A session with an origin that proved itself, kept so that the next can skip the arithmetic. */
struct tls_visit {
	char host[TLS_NAME_SIZE];
	const struct tls_trust *trust;
	uint64_t expires;
	mbedtls_ssl_session session;
};

/* In each array, a new entry takes the place of the oldest. */
struct tls_context {
	mbedtls_pk_context authority, leaf_key;
	mbedtls_ssl_config server;
	mbedtls_ssl_ticket_context tickets;
	int ciphers[16];
	struct tls_trust *trusts;
	struct tls_leaf leaves[TLS_LEAVES_MAX];
	struct tls_visit visits[TLS_VISITS_MAX];
	size_t leaf_count, visit_count;
	struct tls *shaking; /* the session inside tls_handshake(), for mbedTLS's callbacks */
};

struct tls {
	mbedtls_ssl_context ssl;
	struct tls_context *context;
	const struct tls_trust *trust; /* NULL towards the sandbox */
	char host[TLS_NAME_SIZE];
	mbedtls_x509_crt leaf; /* what we show, during the handshake */
	int fd;
	int socket_error;
	bool established, saw_certificate;
	struct verify_notes chain;
	size_t unsent; /* the bytes of a write that gave TLS_WANT_WRITE */
	unsigned char ahead[TLS_HEADER_SIZE];
	size_t ahead_length;
};

/* Puts a certificate for the session's host in its `leaf`. */
int context_load_leaf(struct tls *tls);

/* Copies a name in lower case with no final dot. A bad name gives false, and changes nothing. */
bool context_set_host(struct tls *tls, const char *name, size_t length);

int context_find_trust(struct tls_context *context, const char *ca_file, struct tls_trust **found);

void context_recall_visit(struct tls *tls);
void context_remember_visit(struct tls *tls);
void context_forget_visit(struct tls *tls);
