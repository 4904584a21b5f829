/* The user's own git settings, which lie outside every repository. */
#pragma once

#include "base/arena.h"

/* The files, whether they exist or not. A later one overrides an earlier. */
struct strings git_user_files(struct arena *arena);

/*
 * The text of a configuration file with the user's name and address, and a few preferences that
 * neither run a program nor hold a secret. `git_directory` settles `includeIf "gitdir:..."`.
 */
const char *git_user_settings(struct arena *arena, const char *git_directory);
