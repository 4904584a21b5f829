#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* Whether `path` is `directory` or lies below it. Both are absolute, with no "." or "..". */
bool path_is_within(const char *path, const char *directory);

/* Opens a directory, first making it and its parents with `mode` if need be. No message. */
int path_make_directory(const char *path, mode_t mode);

/* Makes a directory or an empty file, as the type in `mode` says. No message. */
int path_make_entry(int parent, const char *name, mode_t mode);

/* Succeeds too if just that link is there already. No message. */
int path_make_symlink(int parent, const char *name, const char *text);
