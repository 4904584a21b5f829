/*
 * The one error convention. A function that can fail returns a negative errno and sets its
 * outputs only on success. Whoever knows the cause records one message, with the thing, the
 * cause and the remedy; whoever faces the user reports it, once. Thin wrappers of system calls
 * (base/fd.h, base/buffer.h, base/channel.h) return the errno alone.
 */
#pragma once

#include <errno.h>

#include "base/macros.h"

#define ERROR_TEXT_MAX 2048

/* Records the message, and returns `code`: a negative errno, which "%m" spells out. */
void error_record(int code, const char *format, ...) PRINTF_LIKE(2);
#define error_set(code, ...)                                                                       \
	({                                                                                         \
		int error_code = (code);                                                           \
		error_code = error_code < 0 ? error_code : -EIO;                                   \
		error_record(error_code, __VA_ARGS__);                                             \
		error_code;                                                                        \
	})

/* The last message. It may be an argument of error_set(), to add context. */
const char *error_text(void);

/* Returns from the calling function if `call` gives a negative errno. */
#define TRY(call)                                                                                  \
	do {                                                                                       \
		int try_code = (call);                                                             \
		if (try_code < 0)                                                                  \
			return try_code;                                                           \
	} while (0)

extern const char *say_prefix; /* "osabox" */

/* Prints "osabox: TEXT" as one line on stderr, with control characters escaped. */
void say(const char *format, ...) PRINTF_LIKE(1);
