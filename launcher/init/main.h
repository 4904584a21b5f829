#pragma once

#include "launcher/init/setup.h"

/* Goes through `stages`, runs the command or a kept sandbox's jobs, reports the end and exits. */
_Noreturn void init_main(struct setup *setup, const struct stage *stages);
