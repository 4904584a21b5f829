#pragma once

#include "selftest/trial.h"

extern const struct trial attempts_trials[];
extern const size_t attempts_trial_count;
