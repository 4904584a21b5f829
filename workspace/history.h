/*
 * What commands have changed in a work directory, and undoing it. Each reply is a new JSON object,
 * as osabox(1) describes it. Its paths are relative to its `workdir`.
 */
#pragma once

#include "plan/json.h"
#include "workspace/query.h"

/*
 * `workdir`, and `runs`, the oldest first. Each has `id`, `kind` (run, undo or accept), `time`,
 * `argv`, `session`, `agent`, `of` (the run or session that an undo or accept is of; else null),
 * and the counts `added`, `modified`, `deleted` and `held`. With no store here, `runs` is empty.
 */
int history_list(const struct history_query *query, json_t **reply);

/*
 * `id` (null for a session), `session`, `workdir`, `truncated`, and the lists `added`, `modified`,
 * `deleted`, `skipped` (changed, and not restorable) and `held` (still waiting).
 */
int history_changes(const struct history_query *query, json_t **reply);

/*
 * `id` (its own, with which it can be undone; null if nothing was to be done), `of`, `workdir`,
 * `truncated`, and the lists `added`, `modified`, `deleted` (what it did), `skipped` (not
 * restorable) and `conflicts` (changed since, and left alone).
 */
int history_undo(const struct history_query *query, json_t **reply);
int history_accept(const struct history_query *query, json_t **reply);

struct history_version {
	uint32_t mode;     /* as in st_mode: a regular file or a symlink; 0 if there is none */
	const char *bytes; /* a symlink's are its target */
	size_t size;
};

struct history_visitor {
	int (*visit)(void *context, const char *path, const struct history_version *before,
		     const struct history_version *after);
	void *context;
};

/* Shows each file and symlink that has changed and is stored, or with `held` each that waits. */
int history_visit(const struct history_query *query, bool held, struct history_visitor visitor);
