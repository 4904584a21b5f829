/* The native sandbox's set-up, as a list of stages. It runs in init, before the command. */
#include "launcher/native/stages.h"

static const struct stage walls[] = {
	{ init_die_with_supervisor },
	{ streams_take },
	{ namespaces_map_ids },
	{ privileges_forget_caller },
	{ rlimits_apply },
	{ mounter_start },
	{ namespaces_enter_ipc_and_uts },
	{ init_open_segments },
	{ landlock_find_queues },
	{ network_enter },
	{ proxy_listen },
	{ init_await_supervisor },
	{ namespaces_enter_cgroup },
	{ privileges_leave_session },
	{ privileges_leave_keyring },
	{ privileges_drop },
	{ privileges_load_filter },
	{ mounter_await_root },
	{ streams_replace_terminal },
	{ landlock_restrict },
	{ init_open_view },
	{ mounter_await_end },
	{ init_change_directory },
	{ init_warn },
	{ init_tell_started },
	{ 0 },
};

static const struct stage rung_0[] = {
	{ streams_take },
	{ init_await_supervisor },
	{ privileges_leave_session },
	{ streams_replace_terminal },
	{ init_change_directory },
	{ init_tell_started },
	{ 0 },
};

void
native_main(struct setup *setup)
{
	init_main(setup, setup_is_isolated(setup) ? walls : rung_0);
}
