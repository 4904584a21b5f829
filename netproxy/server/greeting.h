/* The start of every connection from the sandbox. */
#pragma once

#include <stdbool.h>

/* Takes `fd`. Its client starts with a ClientHello, or else with a request to a proxy. */
void greeting_accept(int fd, bool starts_with_tls);
