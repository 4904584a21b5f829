/* What osabox-init does in podman's container. */
#include "launcher/inner.h"
#include "launcher/native/stages.h"

const struct stage podman_stages[] = {
	{ streams_take },          { privileges_forget_caller },
	{ rlimits_apply },         { proxy_listen },
	{ init_await_supervisor }, { privileges_load_filter },
	{ init_change_directory }, { init_announce },
	{ landlock_restrict },     { 0 },
};
