/* The policy under which a scene's level is tried. */
#pragma once

#include "cli/selftest/scene.h"

/*
 * Gives the policy in force (NULL if it is the built-in one) where that will do. Otherwise it
 * writes a policy into the scene: the same level, without what would lead to the user's files
 * and with what the trial needs.
 */
int level_policy(struct scene *scene, const char **path);

#define LEVEL_ARCHIVE_GRANT "selftest"
