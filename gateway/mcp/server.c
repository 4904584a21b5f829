/*
 * A request that names its revision in `_meta` is of the stateless kind, and any other is of the
 * kind that begins with `initialize`. The tools are the same for both, so nothing is remembered but
 * whether the user can be asked.
 */
#include "config.h"
#include "gateway/mcp/elicit.h"
#include "gateway/mcp/mcp.h"
#include "gateway/mcp/tools.h"
#include "gateway/rpc/connection.h"
#include "gateway/rpc/gateway.h"
#include "run/session/client.h"

#define META "io.modelcontextprotocol/"
#define STATELESS "2026-07-28"
#define LINE_BYTES_MAX (1 << 20) /* from the connection to a worker */

#define INSTRUCTIONS                                                                               \
	"These tools work in one sandbox, which lasts from call to call. If something is "         \
	"denied, the result's hints say why. Only the user can allow more."

#define NEEDS_META                                                                                 \
	"`_meta` needs " META "protocolVersion, a string, and " META                               \
	"clientCapabilities, an object."

/* The newest first. */
static const char *const with_initialize[] = { "2025-11-25", "2025-06-18" };

struct server {
	const struct mcp *mcp;
	json_t *sandbox;   /* the session's description */
	const char *since; /* when the first session was started */
	int tie;           /* to a session that this process has started; or -1 */
	char *unsaid;      /* why the last session ended, until a model has been told */
	bool can_ask;      /* by what `initialize` said */
};

/* A request that is being answered. */
struct asked {
	struct server *server;
	struct connection *connection;
	json_t *id, *parameters;
	bool stateless;
	struct tool_call call;
};

/* Whether the session is still the one that we know. Another of its name may have other walls. */
static int
look_at_session(struct server *server)
{
	AUTO_JSON json_t *now = NULL;

	TRY(session_ask(server->mcp->request->session, ASK_DESCRIBE,
			&(struct session_question){ 0 }, -1, &now, NULL));
	if (!json_equal(json_object_get(now, "id"), json_object_get(server->sandbox, "id")))
		return error_set(-ESRCH, "the session was stopped.");
	json_decref(server->sandbox);
	server->sandbox = TAKE(now);
	return 0;
}

/* A session that is new ends with this process. One that was there already is only joined. */
static int
start_session(struct server *server)
{
	const char *name = server->mcp->request->session;
	int is_new = server->mcp->start(server->mcp->context);
	json_t *sandbox;

	TRY(is_new);
	fd_close(&server->tie);
	if (is_new)
		TRY(server->tie = session_tie(name));
	TRY(session_ask(name, ASK_DESCRIBE, &(struct session_question){ 0 }, -1, &sandbox, NULL));
	json_decref(server->sandbox);
	server->sandbox = sandbox;
	return 0;
}

/* A conversation can outlast its session. The message's remedy is ours to carry out. */
static int
keep_session(struct server *server)
{
	int status = look_at_session(server);
	const char *why = error_text(), *remedy = strstr(why, " Start it");

	if (status != -ESRCH)
		return status;
	if (!server->unsaid)
		server->unsaid = must(strndup(why, remedy ? (size_t)(remedy - why) : SIZE_MAX));
	return start_session(server);
}

static json_t *
identity(void)
{
	return json_pack("{ss ss ss}", "name", "osabox", "title", "Osabox", "version",
			 OSABOX_VERSION);
}

static json_t *
versions(void)
{
	json_t *list = must(json_pack("[s]", STATELESS));

	FOR_EACH(version, with_initialize)
		json_array_append_new(list, json_string(*version));
	return list;
}

static json_t *
reply_with(const struct asked *asked, json_t *result)
{
	if (asked->stateless)
		json_object_update_missing_new(result,
					       json_pack("{ss s{so}}", "resultType", "complete",
							 "_meta", META "serverInfo", identity()));
	return rpc_result(asked->id, result);
}

static enum rpc_code
answer(const struct asked *asked, json_t *result)
{
	connection_reply(asked->connection, reply_with(asked, must(result)));
	return 0;
}

/* Another server with the same command line may have another policy, so nothing is to be kept. */
static enum rpc_code
answer_uncached(const struct asked *asked, json_t *result)
{
	if (asked->stateless)
		json_object_update_new(result,
				       json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
	return answer(asked, result);
}

static enum rpc_code
refuse(enum rpc_code code, const char *message)
{
	error_record(-EINVAL, "%s", message);
	return code;
}

static enum rpc_code
initialize(struct asked *asked)
{
	const char *wanted = rpc_text(json_object_get(asked->parameters, "protocolVersion"));
	const char *chosen = with_initialize[0];

	if (!wanted)
		return refuse(RPC_BAD_PARAMETERS, "initialize needs `protocolVersion`.");
	asked->server->can_ask =
		elicit_is_offered(json_object_get(asked->parameters, "capabilities"));
	FOR_EACH(version, with_initialize)
		chosen = same(*version, wanted) ? *version : chosen;
	return answer(asked,
		      json_pack("{ss s{s{}} so ss}", "protocolVersion", chosen, "capabilities",
				"tools", "serverInfo", identity(), "instructions", INSTRUCTIONS));
}

static enum rpc_code
discover(struct asked *asked)
{
	if (!asked->stateless)
		return refuse(RPC_BAD_PARAMETERS, NEEDS_META);
	return answer_uncached(asked,
			       json_pack("{so s{s{}} ss}", "supportedVersions", versions(),
					 "capabilities", "tools", "instructions", INSTRUCTIONS));
}

static enum rpc_code
ping(struct asked *asked)
{
	return answer(asked, json_object());
}

static enum rpc_code
list_tools(struct asked *asked)
{
	return answer_uncached(asked,
			       json_pack("{so}", "tools", catalog_list(asked->server->sandbox)));
}

static void
work(void *context, int socket)
{
	struct asked *asked = context;
	struct rpc_peer *connection = &asked->call.connection;

	*connection = rpc_peer(socket, LINE_BYTES_MAX);
	rpc_queue(connection, WORKER_REPLY, reply_with(asked, tools_call(&asked->call)));
	while (rpc_flush(connection) && buffer_length(&connection->out) > 0)
		poll(&(struct pollfd){ socket, POLLOUT, 0 }, 1, -1);
	rpc_close(connection);
}

static bool
may_ask(enum tool tool)
{
	return tool == TOOL_EXEC_COMMAND || tool == TOOL_WRITE_STDIN || tool == TOOL_FETCH;
}

static enum rpc_code
call_tool(struct asked *asked)
{
	struct server *server = asked->server;
	const char *name = rpc_text(json_object_get(asked->parameters, "name"));
	json_t *given = json_object_get(asked->parameters, "arguments");
	json_t *meta = json_object_get(asked->parameters, "_meta");
	json_t *token = json_object_get(meta, "progressToken");
	json_t *state = json_object_get(asked->parameters, "requestState");
	bool resumes = asked->stateless && state && !json_is_null(state);
	AUTO_JSON json_t *arguments =
		!given || json_is_null(given) ? must(json_object()) : json_incref(given);
	AUTO_ARENA struct arena arena = { 0 };
	enum rpc_code code;
	int tool;

	if (!name || !json_is_object(arguments))
		return refuse(RPC_BAD_PARAMETERS,
			      "tools/call needs a `name`, and `arguments` that are an object.");
	tool = catalog_find(server->sandbox, name);
	if (tool < 0)
		return RPC_BAD_PARAMETERS;
	if (resumes && !(rpc_text(state) && may_ask(tool)))
		return refuse(RPC_BAD_PARAMETERS,
			      "`requestState` is not one that this tool gave. Leave it out.");
	if (catalog_check(tool, arguments) < 0 || keep_session(server) < 0)
		return answer(asked, tools_refuse());
	asked->call = (struct tool_call){
		.tool = tool,
		.arguments = arguments,
		.parameters = asked->parameters,
		.stateless = asked->stateless,
		.resumes = resumes,
		.can_ask = asked->stateless ? elicit_is_offered(json_object_get(
						      meta, META "clientCapabilities"))
					    : server->can_ask,
		.progress_token = json_is_string(token) || json_is_number(token) ? token : NULL,
		.request = server->mcp->request,
		.sandbox = server->sandbox,
		.since = server->since,
	};
	if (server->unsaid)
		asked->call.news = arena_printf(&arena,
						"%s This is a new sandbox: the jobs, /tmp and "
						"published ports are gone, and the work directory "
						"is kept.",
						server->unsaid);
	code = connection_start(asked->connection, asked->id, work, asked);
	if (!code)
		free(TAKE(server->unsaid));
	return code;
}

static const struct {
	const char *name;
	enum rpc_code (*serve)(struct asked *asked);
} methods[] = {
	{ "initialize", initialize }, { "server/discover", discover }, { "ping", ping },
	{ "tools/list", list_tools }, { "tools/call", call_tool },
};

static bool
is_known(const json_t *version)
{
	AUTO_JSON json_t *known = versions();
	const json_t *each;
	size_t index;

	json_array_foreach(known, index, each)
		if (json_equal(each, version))
			return true;
	return false;
}

static enum rpc_code
take(void *server, struct connection *connection, json_t *id, const char *name, json_t *parameters)
{
	json_t *meta = json_object_get(parameters, "_meta");
	json_t *version = json_object_get(meta, META "protocolVersion");
	struct asked asked = { server, connection, id, parameters, .stateless = version != NULL };

	if (!id && same(name, "notifications/cancelled"))
		connection_abandon(connection, json_object_get(parameters, "requestId"));
	if (!id)
		return 0;
	if (json_is_string(version) && !is_known(version)) {
		connection_reply(connection,
				 rpc_error(id, RPC_UNKNOWN_REVISION, "Unsupported protocol version",
					   json_pack("{so sO}", "supported", versions(),
						     "requested", version)));
		return 0;
	}
	if (version && (!json_is_string(version) ||
			!json_is_object(json_object_get(meta, META "clientCapabilities"))))
		return refuse(RPC_BAD_PARAMETERS, NEEDS_META);
	FOR_EACH(method, methods)
		if (same(method->name, name))
			return method->serve(&asked);
	error_record(-ENOENT, "there is no method \"%.100s\". This server has only tools.", name);
	return RPC_NO_METHOD;
}

/* MCP has no null id, and has retired the range of the gateway's own codes. */
static json_t *
make_error(json_t *id, enum rpc_code code, const char *message)
{
	json_t *reply;

	if (code == RPC_TOO_LONG)
		code = RPC_NOT_A_REQUEST;
	if (code == RPC_TOO_MANY)
		code = RPC_INTERNAL;
	reply = rpc_error(id, code, message, NULL);
	if (!id)
		json_object_del(reply, "id");
	return reply;
}

int
mcp_serve(const struct mcp *mcp)
{
	struct server server = { .mcp = mcp, .tie = -1 };
	struct gateway gateway = { .take = take, .context = &server, .error = make_error };
	AUTO_FREE char *since = NULL;
	AUTO_CLOSE int tie = -1;
	int status;

	TRY(start_session(&server));
	server.since = since = must(strdup(rpc_text(json_object_get(server.sandbox, "started"))));
	/* The connection is another process, with a copy of `server` and none of our descriptors.
	 */
	tie = fd_take(&server.tie);
	status = gateway_serve_stdio(&gateway);
	if (tie >= 0 && status == 0 && look_at_session(&server) == 0)
		status = session_stop(mcp->request->session);
	json_decref(server.sandbox);
	return status;
}
