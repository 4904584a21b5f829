/* The stages that build the root. Do not change directory between the last two. */
#pragma once

#include "launcher/init/setup.h"

int mounter_start(struct setup *setup);
int mounter_await_root(struct setup *setup);
int mounter_await_end(struct setup *setup);
