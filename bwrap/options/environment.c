/* The command's variables, in the order that setenv(3) would leave, without its linear search. */
#include <search.h>
#include <unistd.h>

#include "bwrap/options/bwrap.h"

struct variable {
	const char *entry; /* NAME=VALUE, or NULL once it is unset */
};

static int
compare_names(const void *left, const void *right)
{
	const char *a = ((const struct variable *)left)->entry;
	const char *b = ((const struct variable *)right)->entry;
	size_t a_length = strcspn(a, "="), b_length = strcspn(b, "=");

	return memcmp(a, b, MIN(a_length, b_length))
		       ?: (a_length > b_length) - (a_length < b_length);
}

/* The variable of that name: the one that is there, or else a new last one that holds `entry`. */
static struct variable *
find_or_add(struct bwrap *bwrap, const char *entry)
{
	struct environment *environment = &bwrap->environment;
	struct variable *new = arena_alloc(&bwrap->arena, sizeof(*new)), **found;

	new->entry = entry;
	found = must(tsearch(new, &environment->tree, compare_names));
	if (*found == new)
		*ARENA_APPEND(&bwrap->arena, environment->order) = new;
	return *found;
}

/* Returns the entry that it had, or NULL. */
static const char *
unset(struct environment *environment, const char *name)
{
	struct variable key = { name }, *variable;
	struct variable **found = tfind(&key, &environment->tree, compare_names);

	if (!found)
		return NULL;
	variable = *found;
	tdelete(&key, &environment->tree, compare_names);
	return TAKE(variable->entry);
}

static bool
is_name(const char *text)
{
	return text[0] && !strchr(text, '=');
}

static void
leave_to_arena(UNUSED void *variable)
{
}

void
environment_init(struct bwrap *bwrap)
{
	for (char **entry = environ; *entry; entry++)
		find_or_add(bwrap, *entry);
}

int
take_setenv(struct bwrap *bwrap, const struct use *use)
{
	const char *entry;

	if (!is_name(use->operands[0]))
		return error_set(-EINVAL, "setenv failed");
	entry = arena_printf(&bwrap->arena, "%s=%s", use->operands[0], use->operands[1]);
	find_or_add(bwrap, entry)->entry = entry;
	return 0;
}

int
take_unsetenv(struct bwrap *bwrap, const struct use *use)
{
	if (!is_name(use->operands[0]))
		return error_set(-EINVAL, "unsetenv failed");
	unset(&bwrap->environment, use->operands[0]);
	return 0;
}

int
take_clearenv(struct bwrap *bwrap, UNUSED const struct use *use)
{
	tdestroy(bwrap->environment.tree, leave_to_arena);
	bwrap->environment = (struct environment){ 0 };
	return 0;
}

const char *
environment_settle(struct bwrap *bwrap)
{
	const char *pwd = unset(&bwrap->environment, "PWD");

	FOR_EACH_IN(variable, bwrap->environment.order)
		if ((*variable)->entry)
			strings_add(&bwrap->arena, &bwrap->command->environment,
				    (*variable)->entry);
	return pwd && starts_with(pwd, "PWD=") ? pwd + strlen("PWD=") : NULL;
}
