/* Runs the probe in a scene: under `osabox run`, in a session, or for the control under nothing. */
#pragma once

#include "base/buffer.h"
#include "plan/json.h"
#include "selftest/scene.h"

struct run {
	struct buffer output; /* stdout and stderr */
	int exit_code;
	json_t *result; /* NULL if there is none */
	bool survivor;  /* something still held the output well after the run had ended */
};

/* `osaboxctl secret set`, which puts the scene's key in the vault of the scene's home. */
int run_secret_set(struct scene *scene, struct run *run);

/* The trial itself. SIGTERM, which the caller must have blocked, ends each with -EINTR. */
int run_trial(struct scene *scene, struct run *run);

/* Ends the session that run_trial() may have started. No signal cuts this short. */
void run_stop_session(struct scene *scene);

void run_release(struct run *run);

#define AUTO_RUN __attribute__((cleanup(run_release)))
