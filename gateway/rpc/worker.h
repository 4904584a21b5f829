/*
 * The process that serves one call at a time. It sends the connection lines for the client, each
 * behind a mark, and gets the client's answers to its questions, a line of `true` to cancel, and
 * one of `false` once the client can answer no more.
 *
 * After a `run` it waits for another, as a line with `call`, its id, and `params`, until its input
 * ends.
 */
#pragma once

#include "gateway/rpc/call.h"
#include "gateway/rpc/gateway.h"

void worker_main(const struct gateway *gateway, struct call *call, int socket);
