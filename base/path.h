#pragma once

#include <sys/types.h>

#include "base/arena.h"

/* Whether `path` is `directory` or lies below it. Both are absolute, with no "." or "..". */
bool path_is_within(const char *path, const char *directory);

/* `path`, from the absolute `directory` unless it is absolute too, with "." and ".." folded. */
char *path_normalize(struct arena *arena, const char *directory, const char *path);

/* Opens a directory, first making it and its parents with `mode` if need be. No message. */
int path_make_directory(const char *path, mode_t mode);

/* Makes a directory or an empty file, as the type in `mode` says. No message. */
int path_make_entry(int parent, const char *name, mode_t mode);

/* Succeeds too if just that link is there already. No message. */
int path_make_symlink(int parent, const char *name, const char *text);
