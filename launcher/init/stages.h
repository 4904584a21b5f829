/* The stages from which each engine makes its list, beside those of init.h. */
#pragma once

#include "launcher/init/setup.h"

/* namespaces.c */
int namespaces_write_maps(int proc, uid_t uid, uid_t outer_uid, gid_t gid, gid_t outer_gid);
int namespaces_map_ids(struct setup *setup);
int namespaces_enter_ipc_and_uts(struct setup *setup);
int namespaces_enter_cgroup(struct setup *setup);
int namespaces_raise_loopback(void);
int namespaces_enter_network(struct setup *setup);

int listeners_open_all(struct setup *setup);

/* streams.c */
int streams_close_inherited(struct setup *setup); /* all but the channel and the terminal */
int streams_take(struct setup *setup);
int streams_open_terminal(struct setup *setup);       /* the next does this, if it is needed */
int streams_open_asked_terminal(struct setup *setup); /* for a job with `on_terminal` */
int streams_replace_terminal(struct setup *setup);

/* rlimits.c */
int rlimits_apply(struct setup *setup);
int rlimits_stop_core_dumps(void); /* part of privileges_load_filter() */
void rlimits_describe(struct setup *setup, struct enforcement *enforcement);

/* privileges.c */
int privileges_forget_caller(struct setup *setup);
int privileges_leave_session(struct setup *setup);
int privileges_leave_keyring(struct setup *setup);
int privileges_drop(struct setup *setup);
int privileges_load_filter(struct setup *setup);

/* landlock.c */
int landlock_version(void);
int landlock_find_queues(struct setup *setup);
int landlock_prepare(const struct sandbox_plan *plan, int root); /* the plan may yet grow */
int landlock_restrict(struct setup *setup); /* prepares what is left, from the process's root */
