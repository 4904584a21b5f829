/* The user database, for a program that is linked statically and so cannot load its modules. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

/* The home directory of our effective uid. NULL if it has no account. */
const char *account_home(struct arena *arena);

/* Whether the account of that name has that uid. */
bool account_is(const char *name, uid_t uid);
