/* What the proxy asks and reports, as messages for the gateway; and the gateway's answers. */
#pragma once

#include "gateway/rpc/call.h"

/* An `approve` or `call` request, or an `egress` notification, from the proxy's event. */
json_t *question_ask(const struct call *call, json_t *event);
json_t *question_report(const struct call *call, json_t *event);

/* The proxy's answer, from the gateway's response. It serves either kind of question. */
json_t *question_answer(json_t *response);
