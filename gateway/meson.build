gateway = declare_dependency(
  dependencies: run,
  link_with: static_library('gateway',
    files(
      'hook/hook.c',
      'mcp/catalog.c', 'mcp/elicit.c', 'mcp/excerpt.c', 'mcp/server.c', 'mcp/tools.c',
      'rpc/call.c', 'rpc/changes.c', 'rpc/connection.c', 'rpc/listen.c', 'rpc/output.c',
      'rpc/questions.c', 'rpc/rpc.c', 'rpc/sessions.c', 'rpc/spare.c', 'rpc/task.c',
      'rpc/worker.c',
    ),
    dependencies: run,
  ),
)
