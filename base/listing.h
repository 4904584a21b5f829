/* Reading directories. No message is recorded. */
#pragma once

#include <dirent.h>

#include "base/arena.h"

/* Opens a directory for readdir(), following no symlink. NULL if it cannot. */
DIR *listing_open(int directory, const char *name);
void listing_close(DIR **listing);

#define AUTO_LISTING __attribute__((cleanup(listing_close)))

/* Adds the names in a directory, sorted, without "." and "..". */
int listing_names(struct arena *arena, int directory, struct strings *names);
