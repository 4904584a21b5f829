/* The methods changes, undo and accept. They reach no command that a person ran. */
#pragma once

#include "gateway/rpc/call.h"

/* Returns the reply, which is a result or an error. */
json_t *changes_serve(const struct call *call);
