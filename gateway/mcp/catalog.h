/* What the tools are: their descriptions and schemas, and the check of a call's arguments. */
#pragma once

#include "plan/json.h"

#define TOOL_OUTPUT_DEFAULT 30000 /* bytes */
#define TOOL_OUTPUT_MAX 1000000
#define TOOL_WAIT_DEFAULT_MS 10000
#define TOOL_WAIT_TYPED_MS 1000 /* the default after `chars` */
#define TOOL_WAIT_MAX_MS 300000

enum tool {
	TOOL_EXEC_COMMAND,
	TOOL_WRITE_STDIN,
	TOOL_READ_FILE,
	TOOL_WRITE_FILE,
	TOOL_FETCH,
	TOOL_PUBLISH_PORT,
	TOOL_LIST_CHANGES,
	TOOL_UNDO_CHANGES,
	TOOL_COUNT,
};

/* `sandbox` is the session's description, as session_start() gives it. */

json_t *catalog_list(const json_t *sandbox);

/* The one that runs a model's commands. */
const char *catalog_shell(const json_t *sandbox);

/* Returns the tool, or -ENOENT if this sandbox has none of that name. */
int catalog_find(const json_t *sandbox, const char *name);

/* `arguments` is an object. Those that are null are taken out of it. */
int catalog_check(enum tool tool, json_t *arguments);
