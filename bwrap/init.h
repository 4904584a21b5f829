/* The first process of a sandbox of osabox-bwrap's. init.c has its list of stages. */
#pragma once

#include "bwrap/plan.h"

_Noreturn void bwrap_init_main(struct setup *setup);
