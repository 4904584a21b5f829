gateway_needs = [policy, launcher, door]
gateway = declare_dependency(
  dependencies: gateway_needs,
  link_with: static_library('gateway',
    files(
      'call.c', 'connection.c', 'jobs.c', 'listen.c', 'output.c', 'plumbing.c', 'questions.c',
      'rpc.c', 'spare.c', 'task.c', 'worker.c',
    ),
    dependencies: gateway_needs,
  ),
)
