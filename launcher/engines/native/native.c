/* The native engine: the stages through which init goes before it starts the command. */
#include "launcher/engines/engine.h"
#include "launcher/engines/native/mounter.h"
#include "launcher/init/init.h"
#include "launcher/init/main.h"
#include "launcher/init/stages.h"

static const struct stage walls[] = {
	{ init_die_with_supervisor },
	{ streams_close_inherited },
	{ namespaces_map_ids },
	{ privileges_forget_caller },
	{ rlimits_apply },
	{ mounter_start },
	{ namespaces_enter_ipc_and_uts },
	{ init_open_segments },
	{ landlock_find_queues },
	{ namespaces_enter_network },
	{ listeners_open_all },
	{ init_await_cgroup },
	{ namespaces_enter_cgroup },
	{ privileges_leave_session },
	{ privileges_leave_keyring },
	{ privileges_drop },
	{ privileges_load_filter },
	{ mounter_await_root },
	{ init_open_view },
	{ init_report_ready },

	{ init_await_command },
	{ streams_take },
	{ streams_replace_terminal },
	{ landlock_restrict },
	{ mounter_await_end },
	{ init_change_directory },
	{ init_warn },
	{ init_report_started },
	{ 0 },
};

static const struct stage rung_0[] = {
	{ streams_close_inherited }, { init_await_cgroup },   { privileges_leave_session },
	{ init_report_ready },

	{ init_await_command },      { streams_take },        { streams_replace_terminal },
	{ init_change_directory },   { init_report_started }, { 0 },
};

static void
native_main(struct setup *setup)
{
	init_main(setup, setup_is_isolated(setup) ? walls : rung_0);
}

static int
spawn(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned)
{
	return engine_clone(setup, setup_is_isolated(setup) ? FIRST_NAMESPACES : 0, cgroup,
			    native_main, spawned);
}

const struct engine native_engine = { .spawn = spawn };
