/*
 * Relays between the caller's terminal and the pty that the command got in its place.
 * The caller's is raw while we are in its foreground, so the inner one does all the cooking.
 */
#pragma once

#include <poll.h>
#include <termios.h>

#include "base/buffer.h"

#define TERMINAL_WAITS 3

struct terminal {
	int master;        /* -1: there is no terminal, and every call here does nothing */
	int input, output; /* the caller's; input is -1 if stdin is something else */
	int guardian;      /* a pipe to the process that restores the modes if we are killed */
	pid_t guardian_pid;
	bool claimed, hung_up;
	uint64_t suspend_typed_at;
	struct termios saved, raw;
	struct buffer inward, outward;
};

/* SIGTTOU must be blocked or ignored: the terminal is also given back from the background. */
void terminal_attach(struct terminal *terminal, int master);

/* Passes on the last output, restores the modes and closes the master. */
void terminal_detach(struct terminal *terminal);

/* Makes the terminal raw if we are in its foreground; and gives it back. */
void terminal_claim(struct terminal *terminal);
void terminal_release(struct terminal *terminal);

/* Returns 0; or, if `master` is only a socket that is relayed, the value for REQUEST_RESIZE. */
uint32_t terminal_resize(struct terminal *terminal);

/* Fills in what to poll for, and returns when to wake regardless. Then relay what is ready. */
uint64_t terminal_prepare(struct terminal *terminal, struct pollfd waits[TERMINAL_WAITS]);
void terminal_relay(struct terminal *terminal, const struct pollfd waits[TERMINAL_WAITS]);

/* Whether Ctrl-Z was typed a moment ago. Each keystroke counts once. */
bool terminal_take_suspend(struct terminal *terminal);
