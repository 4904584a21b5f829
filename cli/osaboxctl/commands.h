/* The subcommands. argv[0] is the subcommand's name; each returns the exit status. */
#pragma once

#include "cli/options.h"

struct global_options {
	const char *policy; /* or NULL */
};

int approvals_command(const struct global_options *global, int argc, char **argv);
int approve_command(const struct global_options *global, int argc, char **argv);
int deny_command(const struct global_options *global, int argc, char **argv);
int cgroup_command(const struct global_options *global, int argc, char **argv);
int doctor_command(const struct global_options *global, int argc, char **argv);
int home_command(const struct global_options *global, int argc, char **argv);
int image_command(const struct global_options *global, int argc, char **argv);
int kill_command(const struct global_options *global, int argc, char **argv);
int log_command(const struct global_options *global, int argc, char **argv);
int policy_command(const struct global_options *global, int argc, char **argv);
int ps_command(const struct global_options *global, int argc, char **argv);
int secret_command(const struct global_options *global, int argc, char **argv);
int selftest_command(const struct global_options *global, int argc, char **argv);
int sources_command(const struct global_options *global, int argc, char **argv);
