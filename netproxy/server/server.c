#include "netproxy/server/server.h"

struct server server;

int
server_log(const char *event, json_t *fields)
{
	if (server.system)
		json_object_set_new(fields, "uid", json_integer(server.user));
	return audit_append(&server.audit, event, fields);
}
