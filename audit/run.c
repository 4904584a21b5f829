/* The line that a run leaves in the audit log. */
#include <limits.h>
#include <unistd.h>

#include "audit/audit.h"

#define ABRIDGED_BYTES 256

/* A refused request may hold text of any length, and must still be logged. */
static json_t *
bounded_text(const char *text, size_t limit)
{
	AUTO_FREE char *start = text ? must(strndup(text, limit)) : NULL;

	return json_from_text(start);
}

static json_t *
bounded_argv(const struct strings *argv, size_t room, bool *truncated)
{
	json_t *array = must(json_array());

	FOR_EACH_IN(argument, *argv) {
		size_t size = strnlen(*argument, room) + 1;

		if (room > 0)
			json_array_append_new(array, bounded_text(*argument, room - 1));
		if (size > room) {
			*truncated = true;
			break;
		}
		room -= size;
	}
	return array;
}

json_t *
audit_describe(const struct sandbox_plan *plan, const struct command_plan *command)
{
	const struct plan_origin *origin = &plan->origin;
	bool truncated = false;
	json_t *argv = bounded_argv(&command->argv, AUDIT_ARGV_BYTES, &truncated);
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "agent", bounded_text(origin->agent, NAME_MAX) },
		{ "trust", bounded_text(origin->trust, NAME_MAX) },
		{ "session", bounded_text(origin->session, NAME_MAX) },
		{ "uid", json_integer(geteuid()) },
		{ "argv", argv },
		{ "argv_truncated", json_boolean(truncated) },
		{ "workdir", bounded_text(plan->workdir, PATH_MAX) },
		{ "grants", json_from_strings(&origin->grants) },
	};
	json_t *object = must(json_object());

	FOR_EACH(field, fields)
		json_object_set_new_nocheck(object, field->name, must(field->value));
	return object;
}

/* Cuts the parts whose size the command or its author chooses. */
static void
abridge(json_t *line, const struct command_plan *command)
{
	bool truncated = false;

	json_object_set_new(line, "argv", bounded_argv(&command->argv, ABRIDGED_BYTES, &truncated));
	json_object_set_new(line, "argv_truncated", json_boolean(truncated));
	json_array_clear(json_object_get(json_object_get(line, "egress"), "denied"));
	json_object_set_new(line, "abridged", json_true());
}

int
audit_run(struct audit *audit, const struct sandbox_plan *plan, const struct command_plan *command,
	  const struct result *result)
{
	AUTO_JSON json_t *object = audit_describe(plan, command);
	AUTO_JSON json_t *ending = json_from_result(plan, result);

	json_object_update_missing(object, ending);
	if (audit_append_run(audit, object) == 0)
		return 0;
	abridge(object, command);
	return audit_append_run(audit, object);
}
