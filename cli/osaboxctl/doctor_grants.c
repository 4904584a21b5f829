/* Whether what the grants rely on is there and whole: paths, certificates and secrets. */
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "cli/osaboxctl/doctor.h"
#include "netproxy/tls/tls.h"
#include "secrets/vault.h"

static void
check_path(struct examination *examination, const char *grant, const char *key, const char *path,
	   int mode)
{
	if (access(path, mode) < 0)
		ADVISE(examination, "[grant %s] %s \"%s\": %s. Name a path that you can reach.",
		       grant, key, path, strerror(errno));
}

enum health
doctor_check_grants(struct examination *examination)
{
	FOR_EACH_IN(grant, examination->policy.grants) {
		FOR_EACH_IN(path, grant->read)
			check_path(examination, grant->name, "read", *path, F_OK);
		FOR_EACH_IN(path, grant->write)
			check_path(examination, grant->name, "write", *path, F_OK);
		if (!grant->ca_file)
			continue;
		/* In a tunnel the client reads the certificates, and mbedTLS need not. */
		if (grant->allow.count == 0)
			check_path(examination, grant->name, "ca_file", grant->ca_file, R_OK);
		else if (tls_check_roots(grant->ca_file) < 0)
			ADVISE(examination, "[grant %s] ca_file: %s", grant->name, error_text());
	}
	if (examination->remedies.count > 0)
		return FIND(examination, HEALTH_FAILED, "not every grant has its files");
	return FIND(examination, HEALTH_OK, "each read, write and ca_file path is there");
}

enum health
doctor_check_roots(struct examination *examination)
{
	if (tls_check_roots(NULL) < 0)
		return FIND(examination, HEALTH_WARNING, "no public host can be verified: %s",
			    error_text());
	return FIND(examination, HEALTH_OK, "%s", place_system_roots());
}

enum health
doctor_check_authority(struct examination *examination)
{
	AUTO_CLOSE int state = place_open(PLACE_STATE);
	int status;

	if (state < 0)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	status = tls_check_authority(state);
	if (status == 0)
		return FIND(examination, HEALTH_OK, "the proxy's key and certificate are good");
	if (status == -ENOENT)
		return FIND(examination, HEALTH_OK, "the next run with egress makes it");
	if (status != -EBADMSG && status != -EKEYEXPIRED)
		return FIND(examination, HEALTH_FAILED, "%s", error_text());
	ADVISE(examination, "The next run with egress also replaces it.");
	return FIND(examination, HEALTH_WARNING, "%s", error_text());
}

/* The secrets of one vault that some grant names. */
static struct strings
granted_secrets(struct examination *examination, enum vault_store store)
{
	struct strings names = { 0 };

	FOR_EACH_IN(secret, examination->policy.secrets) {
		bool granted = false;

		FOR_EACH_IN(grant, examination->policy.grants)
			granted |= strings_contain(&grant->secrets, secret->name);
		if (granted && secret->system == (store == VAULT_SYSTEM))
			strings_add(&examination->arena, &names, secret->name);
	}
	return names;
}

static enum health
check_vault(struct examination *examination, enum vault_store store, const struct strings *names)
{
	AUTO_VAULT struct vault vault = { .store.lock = -1 };
	enum health health = HEALTH_OK;

	if (vault_hide_process() < 0 || vault_open(&vault, store, false) < 0) {
		ADVISE(examination, "%s", error_text());
		return names->count > 0 ? HEALTH_FAILED : HEALTH_WARNING;
	}
	FOR_EACH_IN(name, *names) {
		if (entries_find(&vault.entries, *name))
			continue;
		ADVISE(examination, "the secret %s has no value. Run: %s set %s", *name,
		       vault.store.command, *name);
		health = HEALTH_FAILED;
	}
	return health;
}

enum health
doctor_check_secrets(struct examination *examination)
{
	struct strings own = granted_secrets(examination, VAULT_USER);
	struct strings system = granted_secrets(examination, VAULT_SYSTEM);
	enum health health = check_vault(examination, VAULT_USER, &own);

	if (system.count > 0 && geteuid() != 0)
		ADVISE(examination, "Only root can check the system's: sudo osaboxctl doctor");
	else if (system.count > 0 && check_vault(examination, VAULT_SYSTEM, &system) != HEALTH_OK)
		health = HEALTH_FAILED;
	if (health == HEALTH_FAILED)
		return FIND(examination, health, "not every grant has its secrets");
	if (health == HEALTH_WARNING)
		return FIND(examination, health, "your vault does not open, and no grant needs it");
	return FIND(examination, health, "your vault has each secret that a grant needs from it");
}
