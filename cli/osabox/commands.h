/*
 * The subcommands. argv[0] is the subcommand's name, and `closed` what fd_reserve_standard()
 * returned. Each returns the exit status.
 */
#pragma once

int run_command(int argc, char **argv, int closed);
int explain_command(int argc, char **argv, int closed);
int serve_command(int argc, char **argv, int closed);
