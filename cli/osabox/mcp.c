/* osabox mcp: a session's shell, files and undo, for a model. */
#include "gateway/mcp/mcp.h"

#include "cli/osabox/commands.h"
#include "cli/osabox/invocation.h"
#include "gateway/hook/hook.h"

static int
start(void *context)
{
	struct invocation *invocation = context;

	return session_start_with(invocation, invocation->request.session, true);
}

static int
serve(struct invocation *invocation, int argc, char **argv, int closed)
{
	struct request *request = &invocation->request;
	char id[RESULT_ID_LENGTH + 1];

	TRY(invocation_parse(invocation, INVOCATION_MCP, argc, argv));
	if (closed & (1 << STDIN_FILENO | 1 << STDOUT_FILENO))
		return error_set(-EBADF, "stdin or stdout is closed. Connect both to the client.");
	TRY(hook_guard_client(&invocation->arena, request));
	result_make_id(id);
	if (!request->session)
		request->session = arena_printf(&invocation->arena, "mcp-%s", id);
	return mcp_serve(&(struct mcp){ request, start, invocation });
}

int
mcp_command(int argc, char **argv, int closed)
{
	struct invocation invocation = { 0 };
	int status = serve(&invocation, argc, argv, closed);

	if (status < 0)
		say("%s", error_text());
	invocation_free(&invocation);
	return status < 0 ? EXIT_REFUSED : EXIT_SUCCESS;
}
