/* The JSON forms of plain data. Each json_from_ returns a new reference, never NULL. */
#pragma once

#include <jansson.h>

#include "plan/result.h"

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/* The text of a field. NULL if there is none, or it is no string. */
static inline const char *
json_get_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

/* A string from any bytes (see text_to_utf8), or null from NULL. */
json_t *json_from_text(const char *text);
json_t *json_from_strings(const struct strings *list);

/* Sets the field `name` to the bytes if text_suits_json(), and else `name`_base64. */
void json_put_bytes(json_t *object, const char *name, const char *bytes, size_t length);

json_t *json_from_sources(const struct marks *marks);
json_t *json_from_private_data(const struct marks *marks); /* null if the session has held none */

/* For the log, of a mark that has just been made. */
json_t *json_from_new_mark(const struct plan_origin *origin, const struct mark *mark);

json_t *json_from_changes(const struct result_changes *changes); /* all but `held` */

/* What --result holds. For a run that was refused, the plan may be as plan_init() left it. */
json_t *json_from_result(const struct sandbox_plan *plan, const struct result *result);
