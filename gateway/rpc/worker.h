/*
 * The process that serves one call at a time. It sends the connection lines for the client, each
 * behind a mark, and gets the client's answers to its questions, a line of `true` to cancel, and
 * one of `false` once the client can answer no more.
 *
 * If call_shares_worker(), it then waits for another call until its input ends: a line with `call`,
 * its id, `method`, a number, and `params`.
 */
#pragma once

#include "gateway/rpc/call.h"
#include "gateway/rpc/gateway.h"

void worker_main(const struct gateway *gateway, struct call *call, int socket);
