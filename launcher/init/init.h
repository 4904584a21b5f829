/* What every init does: its stages, the command, the report. And the stages that all share. */
#pragma once

#include "launcher/init/setup.h"

/* Under podman and gVisor, init is no copy of the supervisor but this program. */
#define INIT_PROGRAM "osabox-init"
#define INIT_PATH "/run/osabox/init" /* where it lies inside */
#define INIT_CHANNEL 3               /* unless its one argument is a socket to connect to */

/* Goes through `stages`, which end with an empty row. If one fails, reports that and exits. */
void init_set_up(struct setup *setup, const struct stage *stages);

/* Gives osabox-init its setup, in answer to its REPORT_WAITING. */
int init_send_setup(int channel, const struct setup *setup);

/* Says that it is waiting, and takes the plan from REQUEST_SETUP or REQUEST_LATE_MOUNTS. */
int init_await_plan(struct setup *setup, enum request_type type);

int init_die_with_supervisor(struct setup *setup);
int init_await_cgroup(struct setup *setup);
int init_open_segments(struct setup *setup); /* these two open what the watch needs */
int init_open_view(struct setup *setup);
int init_report_ready(struct setup *setup);
int init_await_command(struct setup *setup);
int init_change_directory(struct setup *setup);
int init_warn(struct setup *setup);
int init_report_started(struct setup *setup);
