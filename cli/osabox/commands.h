/* Subcommands. argv[0] is the name of each, and `closed` is what fd_reserve_standard() returned. */
#pragma once

int serve_command(int argc, char **argv, int closed);
int session_command(int argc, char **argv, int closed);
