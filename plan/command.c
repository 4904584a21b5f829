#include "plan/command.h"

static char **
find_variable(const struct command_plan *command, const char *name)
{
	size_t length = strlen(name);

	FOR_EACH_IN(entry, command->environment)
		if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
			return entry;
	return NULL;
}

void
command_set_variable(struct command_plan *command, const char *name, const char *value)
{
	char **entry = find_variable(command, name);

	if (!entry)
		entry = ARENA_APPEND(&command->arena, command->environment);
	*entry = arena_printf(&command->arena, "%s=%s", name, value);
}

const char *
command_get_variable(const struct command_plan *command, const char *name)
{
	char **entry = find_variable(command, name);

	return entry ? *entry + strlen(name) + 1 : NULL;
}
