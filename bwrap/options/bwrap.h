/* osabox-bwrap: bubblewrap's command line, read into its plans. Its errors read as bwrap's. */
#pragma once

#include "bwrap/plan.h"
#include "launcher/create.h"

#define BWRAP_VERSION "0.12.0" /* whose options these are */
#define BWRAP_UNSET UINT64_MAX

/* The descriptors that this process serves itself. They are numbered after the engine's. */
enum bwrap_fd {
	BWRAP_FD_INFO = BWRAP_PLAN_FD_COUNT,
	BWRAP_FD_STATUS,
	BWRAP_FD_USERNS_BLOCK,
	BWRAP_FD_SECCOMP, /* until the last one is known */
	BWRAP_FD_COUNT,
};

struct environment {
	void *tree; /* of those that are set, by name */
	struct {
		struct variable **items;
		size_t count;
	} order;
};

/* What the options have said so far. */
struct bwrap {
	struct arena arena;
	struct bwrap_plan plan;
	struct sandbox_plan *sandbox; /* these two are the run's */
	struct command_plan *command;
	struct environment environment;
	enum launcher_via via;
	int closed; /* as from fd_reserve_standard() */
	int fds[BWRAP_FD_COUNT];
	uint32_t tried;        /* the CLONE_NEW* that are wanted only if the kernel has them */
	uint64_t perms, size;  /* for the next option, or BWRAP_UNSET */
	struct strings layers; /* for the next overlay */
	size_t words;          /* read through --args */
	bool in_file;
};

/* One use of an option. */
struct use {
	const char *name;
	char **operands;
	uint32_t detail; /* from its row */
};

typedef int option_handler(struct bwrap *bwrap, const struct use *use);

/* options.c. The first returns how many words were options, counting a "--". */
int bwrap_parse(struct bwrap *bwrap, char **words);
bool bwrap_has_option(char **words, const char *name);
void bwrap_usage(int fd);

/* settings.c */
option_handler take_argv0, take_chdir, take_hostname, take_label, take_lock_file, take_unshare,
	take_unshare_try, take_unshare_all, take_share_net, take_trait, take_die_with_parent,
	take_id, take_fd, take_seccomp, take_added_seccomp, take_limit, take_via;
int parse_fd(const char *text, int *fd);
void release_fd(struct bwrap *bwrap, int fd); /* closes it, for the command too */

/* mounts.c */
option_handler take_perms, take_size, take_bind, take_bind_fd, take_remount, take_layer,
	take_overlay, take_unkept_overlay, take_proc, take_dev, take_tmpfs, take_mqueue,
	take_directory, take_file, take_data, take_symlink, take_chmod;
void mounts_settle(struct bwrap_plan *plan); /* once the namespaces are known */

/* capabilities.c */
option_handler take_capability;
int capabilities_init(struct bwrap_plan *plan);

/* environment.c */
option_handler take_setenv, take_unsetenv, take_clearenv;
void environment_init(struct bwrap *bwrap);
const char *environment_settle(struct bwrap *bwrap); /* takes PWD out, and returns it or NULL */

/* settle.c. bwrap makes the first checks before it looks for a command, and the rest after. */
int settle_conflicts(const struct bwrap *bwrap);
int settle_plan(struct bwrap *bwrap, char **command);
int settle_open_descriptors(struct bwrap *bwrap); /* last, once ours are close-on-exec */

/* status.c */
int status_prepare(struct bwrap *bwrap);
int status_born(struct bwrap *bwrap, const struct enforcement *enforcement);
void status_ended(struct bwrap *bwrap, int exit_code);

/* parent.c */
void parent_note(void);
int parent_tie(void);

/* report.c. A level is one of syslog's. */
option_handler take_level_prefix;
void report_at(int level); /* for what say() prints from now on */
