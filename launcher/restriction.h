/* Hosts that keep user namespaces from their users. Only a step that fails proves one. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#define NAMESPACES_DENIED (-EUSERS)

/* Records why `step` failed with `code`. Returns NAMESPACES_DENIED if it was denied, else `code`.
 */
int restriction_explain(int code, const char *step);

/* What a setting of this host says is restricted for the caller, or NULL. */
const char *restriction_suspected(void);

/* What a step that was denied is put down to. */
struct restriction {
	enum {
		RESTRICTION_HOST,
		RESTRICTION_APPARMOR,
		RESTRICTION_CONTAINER, /* it would bind a helper that was started here, too */
	} kind;
	const char *name;   /* a sentence, without its full stop */
	const char *remedy; /* for a container */
};

struct restriction restriction_find(void);

/*
 * `osabox-setup-helper --apparmor` puts a copy of osabox-userns here, for the group osabox alone,
 * and loads the profile that exempts it from Ubuntu's restriction. See docs/apparmor.md.
 */
#define RESTRICTION_EXEMPT_PROGRAM "/usr/local/lib/osabox-userns"

/* Whether the caller is an ordinary user who may run that program. */
bool restriction_has_exemption(void);

/*
 * Runs it. Returns a descriptor of a new user namespace in which the caller's ids are mapped to 0,
 * or a negative errno. No message is recorded.
 */
int restriction_make_namespace(void);
