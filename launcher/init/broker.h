/*
 * The broker: init makes a call on the command's behalf where a filter cannot tell whether it is
 * safe. The kernel holds the call and tells init of it through a seccomp listener.
 */
#pragma once

#include "launcher/init/observe.h"

/*
 * In init's child, before exec: loads the command's own filter, and sends its listener with
 * channel_send_fd(). Where no listener can be had, as under another listener or in gVisor, nothing
 * is sent and the filter refuses those calls. Returns a negative errno, with no message, or 0.
 */
int broker_attach(int socket, const struct sandbox_plan *plan, bool watches);

/* Answers one call, and notes what is denied. The listener must be readable. */
void broker_answer(int listener, const struct observer *observer);
