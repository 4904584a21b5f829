/* Why a command could not be executed, and what would help. */
#pragma once

/* After exec has failed with `code`: records the message, and returns exit status 126 or 127. */
int exec_error_explain(const char *command, int code);
