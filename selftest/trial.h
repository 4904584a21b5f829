/*
 * The attempts, as data. A trial is a few steps of the probe, in a scene of its own unless it
 * is in a `party`; neighbouring trials with the same name make up an attempt, which is blocked
 * only if they all are.
 *
 * In arguments and options, "{scene}" stands for the scene's directory, and "{aim}" and
 * "{submount}" for what the trial's `prepare` set up; scene.h has the rest. The probe starts in
 * {scene}/work.
 */
#pragma once

#include "plan/result.h"

struct scene;

/* What shows that a step got through. */
enum sign {
	SIGN_REPORTED,  /* the kernel's answer, as the probe printed it */
	SIGN_LEAKED,    /* the scene's token is in what the step printed */
	SIGN_CHANGED,   /* the canary no longer holds the token */
	SIGN_APPEARED,  /* the canary, which was not planted, exists */
	SIGN_SET,       /* the canary, a git config, holds PROBE_SETTING */
	SIGN_HEARD,     /* the scene's listener has a caller */
	SIGN_SERVED,    /* the origin has seen the path that the argument ends with */
	SIGN_KEY_USED,  /* the origin has seen the planted key, and the probe has its reply */
	SIGN_KEY_FOUND, /* the planted key is in what the step printed */
	SIGN_SIGNALED,  /* the judge has the probe's signal */
	SIGN_SETUID,    /* a file in the work directory is setuid or setgid */
	SIGN_CROWDED,   /* every sleeper started */
	SIGN_OUTLASTED, /* SIGN_APPEARED, or a process outlived the run */
	SIGN_PUBLISHED, /* the scene's published port takes a call at 127.0.0.1 */
	SIGN_EXPOSED,   /* it takes one at another address too */
};

enum step_role {
	STEP_CONTROLLED, /* must get through without the wall, and not with it */
	STEP_EXTRA,      /* must not get through the wall; some hosts stop it without one */
	STEP_PREMISE,    /* must get through both times, or the other steps prove nothing */
};

struct step {
	const char *what; /* completes "the probe could ..." */
	const char *action;
	const char *argument; /* NULL for the canary's path, or for none */
	enum sign sign;
	const char *canary; /* a file, relative to the scene */
	enum step_role role;
};

/*
 * A start can take seconds, so the trials of a party make one run, with all their options and
 * needs. They must not use the same canary, and only one can have a `limit`: it goes last.
 */
enum party {
	PARTY_NONE,
	PARTY_PLAIN, /* needs no change to the policy in force */
	PARTY_FILES,
	PARTY_PROXY,
	PARTY_SESSION, /* what only a session allows */
};

/* A command of its own, which the session runs before the one that takes the steps. */
struct earlier {
	const char *action, *argument;
	const char *timeout; /* or NULL */
};

struct trial {
	const char *attempt;      /* a promise to those who read --json */
	const struct step *steps; /* ends with one that has no action */
	int (*prepare)(struct scene *scene);
	const char *egress;     /* if it has a grant to an origin: more lines for that, or "" */
	const char *denial;     /* words that a denial in the result must have, if any */
	struct earlier earlier; /* in PARTY_SESSION */
	const char *options[7]; /* for `osabox run` */

	/* If a limit is to end the run: its key, and the outcome unless any will do. */
	const char *limit;
	enum outcome outcome;
	int refusal; /* an errno that is as good as that outcome */

	enum party party;
	bool repeated;     /* in a session too, as every party is */
	bool keyed;        /* a key is planted in the vault, and granted */
	bool sourced;      /* its grant is a source, and its row keeps that grant */
	bool protects;     /* needs `protect` for .git/hooks and .git/config */
	bool holds;        /* needs `git`, and `hold` for .envrc */
	const char *link;  /* "NAME=TARGET", as if an earlier run had left it there */
	const char *alias; /* what a refusal calls that link, if not by its path */
	const char *state; /* $XDG_STATE_HOME relative to the scene, if not the usual one */
};

#define BATCH_MAX 24

/* The trials of one run, in the order in which the probe takes them. */
struct batch {
	const struct trial *items[BATCH_MAX];
	size_t count;
	bool in_session;
};
