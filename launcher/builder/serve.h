/*
 * The builder's end of the launch socket. It has the caller's ids, and capabilities in a user
 * namespace that root owns. The caller is not trusted: it must not come to hold them.
 */
#pragma once

#include "launcher/engines/engine.h"

/* Supervises one sandbox. `other` is the engine for a request that brings an engine's own data. */
int builder_serve(int connection, const struct engine *other);
