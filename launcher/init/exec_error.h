/* Why a command could not be executed, and what would help. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* After exec has failed with `code`: records the message, and returns exit status 126 or 127. */
int exec_error_explain(const char *command, int code);

/* From a script's first line or a program's headers. */
bool exec_error_find_interpreter(const char *path, char interpreter[PATH_MAX]);
