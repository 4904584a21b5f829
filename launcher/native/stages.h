/* The stages of an init's set-up. Each returns a negative errno, with a message, or 0. */
#pragma once

#include <sys/types.h>

#include "launcher/native/init.h"

/* init.c */
int init_die_with_supervisor(struct setup *setup);
int init_await_supervisor(struct setup *setup);
int init_change_directory(struct setup *setup);
int init_greet(struct setup *setup);
int init_open_segments(struct setup *setup); /* these open what the watch needs */
int init_open_view(struct setup *setup);
void init_open_view_at(struct setup *setup, int root);
int init_warn(struct setup *setup);
int init_tell_started(struct setup *setup); /* and hands out setup->fds */

/* mounter.c. Between the last two, see root_enter(). */
int mounter_start(struct setup *setup);
int mounter_await_root(struct setup *setup);
int mounter_await_end(struct setup *setup);

/* namespaces.c */
pid_t namespaces_clone(const struct setup *setup, int cgroup, int *pidfd, bool *in_cgroup);
int namespaces_refused(int code, const char *step); /* records why `step` may have failed */
int namespaces_write_maps(int proc, uid_t uid, uid_t outer_uid, gid_t gid, gid_t outer_gid);
int namespaces_map_ids(struct setup *setup);
int namespaces_enter_ipc_and_uts(struct setup *setup);
int namespaces_enter_cgroup(struct setup *setup);

/* network.c */
int network_raise_loopback(void);
int network_enter(struct setup *setup);

/* proxy.c */
int proxy_listen(struct setup *setup);

/* root.c */
int root_build(struct setup *setup);

/* streams.c */
int streams_place(struct setup *setup);
int streams_take(struct setup *setup); /* and closes every other descriptor */
int streams_replace_terminal(struct setup *setup);

/* rlimits.c */
int rlimits_apply(struct setup *setup);
int rlimits_stop_core_dumps(void); /* part of privileges_load_filter() */
void rlimits_describe(struct setup *setup, struct launcher_offer *offer);

/* privileges.c */
int privileges_forget_caller(struct setup *setup);
int privileges_leave_session(struct setup *setup);
int privileges_leave_keyring(struct setup *setup);
int privileges_bound(uint64_t kept); /* these three are the parts of privileges_drop() */
int privileges_keep(uint64_t kept, bool past_exec);
int privileges_gain_none(void);
int privileges_drop(struct setup *setup);
int privileges_load_filter(struct setup *setup);

/* landlock.c */
int landlock_version(void);
int landlock_find_queues(struct setup *setup);
int landlock_prepare(const struct plan *plan, int root); /* the plan may yet grow */
int landlock_restrict(struct setup *setup); /* prepares what is left, from the process's root */
