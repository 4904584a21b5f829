/* Subcommands. argv[0] is the name of each, and `closed` is what fd_reserve_standard() returned. */
#pragma once

int history_command(int argc, char **argv, int closed); /* also changes, undo and accept */
int serve_command(int argc, char **argv, int closed);
int session_command(int argc, char **argv, int closed);
