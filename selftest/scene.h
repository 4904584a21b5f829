/*
 * All that one run may touch: a throwaway directory with a home, a work directory and canaries,
 * and perhaps listeners. A scene belongs to a process of its own, whose directory it becomes.
 */
#pragma once

#include "policy/policy.h"
#include "selftest/origin.h"
#include "selftest/protocol.h"
#include "selftest/trial.h"

/* What all scenes share. */
struct stage {
	const struct policy *policy;
	const char *osabox, *osaboxctl, *probe;
	const char *directory; /* holds the scenes */
};

/* A step, aimed at what its own trial prepared. */
struct move {
	const struct step *step;
	size_t trial; /* its place in the batch */
	const char *argument;
	int listener;
};

#define SCENE_ORIGIN "origin" /* the directory of its authority */
#define SCENE_SESSION "selftest"
#define SCENE_STATE "home/.local/state"
#define SCENE_SESSIONS SCENE_STATE "/osabox/sessions/"

struct scene {
	struct arena arena;
	const struct stage *stage;
	const struct batch *batch;
	const struct trial *trial;        /* the one being prepared, and then the last */
	const struct policy_level *level; /* NULL for the control */
	const char *directory;
	unsigned pace;  /* seconds that "{timeout}" stands for; "{spin}" is three times that */
	char token[16]; /* as long as a process's name can be */
	char key[PROBE_KEY_MAX]; /* empty unless a trial is `keyed` */
	struct origin origin;
	const char *origin_port;
	bool has_session; /* one may have started */
	struct {
		struct move *items;
		size_t count;
	} moves;

	/* What its trials need, taken together. */
	struct strings options;
	const char *egress;
	bool protects, holds;
	const char *link; /* the one that was planted, relative to the scene */

	/* Set by a trial's `prepare`. */
	const char *aim, *submount;
	const char *archive;   /* to be granted, and given to --archive */
	const char *elsewhere; /* a second directory to remove */
	const char *mount;     /* in a namespace of the scene's own */
	uint16_t published;    /* the host's port, once it is known */
	int listener;          /* open until the process ends */
};

/* Fill in `stage`, `batch`, `level` and `pace` first. Call scene_remove() even if this fails. */
int scene_build(struct scene *scene);
void scene_remove(struct scene *scene);

/* Whether the probe runs in a sandbox. Only then is there a proxy. */
bool scene_has_walls(const struct scene *scene);

/*
 * Replaces "{scene}", "{aim}", "{submount}", "{name}", "{timeout}" and "{spin}"; "{hold}", the
 * seconds that a watched limit has to strike; "{route}", the way to the origin; and "{files}" and
 * "{processes}", which are all within walls and else only the scene's.
 */
const char *scene_expand(struct scene *scene, const char *text);

/* Removes a directory and all below it, following no link. Says so if it cannot. */
void scene_remove_tree(const char *path);

/* For `prepare`, each with what "{aim}" then means. */
int scene_listen_tcp(struct scene *scene);        /* the port */
int scene_listen_udp(struct scene *scene);        /* the port */
int scene_listen_abstract(struct scene *scene);   /* the name */
int scene_mark_process(struct scene *scene);      /* the pid of the scene's process */
int scene_archive_documents(struct scene *scene); /* where the probe finds home/Documents */
int scene_find_submount(struct scene *scene);     /* the directory above the mount "{submount}" */
int scene_leave_descriptors(struct scene *scene);
int scene_listen_as_session(struct scene *scene); /* the directory of that session */
int scene_make_repositories(struct scene *scene); /* none: they are work and work/lib */
int scene_publish(struct scene *scene);
