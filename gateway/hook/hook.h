/*
 * An agent CLI shows its hook each tool call before it runs, as JSON. The hook replies with another
 * command, which runs the model's text in a session:
 *
 *     TEXT  ──►  osabox session exec NAME --for-model --chdir DIR -- /bin/bash -c -- 'TEXT'
 *
 * The reply holds no decision, so the CLI still asks its user whatever it would have asked.
 */
#pragma once

#include <jansson.h>

#include "policy/request/asked.h"

/* With any other status of failure, a CLI may run the model's text outside. */
#define HOOK_EXIT_BLOCK 2

struct hook_format;

struct hook_call {
	const struct hook_format *format;
	json_t *input; /* the tool's arguments, or NULL if that tool runs no commands */
	const char *conversation, *cwd;
	const char *command;
};

int hook_find_format(const char *name, const struct hook_format **format);

/* The settings that make that CLI start this program with `options`. */
int hook_make_config(const struct hook_format *format, const struct strings *options,
		     json_t **config);

/* A CLI that tires of its hook runs the command. From now on, this process blocks it first. */
void hook_start_deadline(void);

/* Fills a call that has only its format. */
int hook_read_call(struct arena *arena, int fd, struct hook_call *call);
void hook_free_call(struct hook_call *call);

/*
 * Names the request's session, and moves this process to the project, where that is to start. Makes
 * the CLI's directory of settings there, which the request then asks to have read-only.
 */
int hook_enter_project(struct arena *arena, const struct hook_call *call, struct request *request);

/* Guards the settings likewise if one of these CLIs has started us, in its project, for MCP. */
int hook_guard_client(struct arena *arena, struct request *request);

int hook_make_reply(const struct hook_call *call, const struct request *request, json_t **reply);
