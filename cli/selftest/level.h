/* The policy under which a scene's level is tried. */
#pragma once

#include "cli/selftest/scene.h"

/*
 * Gives the policy in force (NULL if it is the built-in one) where that will do. Otherwise it
 * writes a policy into the scene: the same level, without what would lead to the user's files
 * and with what the trial needs.
 */
int level_policy(struct scene *scene, const char **path);

/* Whether that policy has LEVEL_GRANT, with the scene's archive or its origin. */
bool level_has_grant(const struct scene *scene);

#define LEVEL_GRANT "selftest"
#define LEVEL_SECRET "selftest-key"
