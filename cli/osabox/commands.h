/* Subcommands. argv[0] is the name of each, and `closed` is what fd_reserve_standard() returned. */
#pragma once

int history_command(int argc, char **argv, int closed); /* also changes, undo and accept */
int hook_command(int argc, char **argv, int closed);
int mcp_command(int argc, char **argv, int closed);
int serve_command(int argc, char **argv, int closed);
int session_command(int argc, char **argv, int closed);

struct invocation;

/*
 * What `osabox session start NAME` does with these options. `silent`: it prints nothing. Returns 1
 * if the session is new.
 */
int session_start_with(struct invocation *invocation, const char *name, bool silent);
