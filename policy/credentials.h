/* The paths that no toolchain shows, and that no hint advises showing. */
#pragma once

#include "base/macros.h"

/* Whether the path is a credential's, or a directory that usually holds one. Looks at no file. */
bool credentials_by_name(const char *path);

/* Whether this directory of the host has one among its entries. */
bool credentials_in_directory(const char *path);
