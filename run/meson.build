run = declare_dependency(
  dependencies: [audit, launcher, policy, proxy_client],
  link_with: static_library('run',
    files(
      'approvals.c', 'complaints.c', 'hints.c',
      'explain.c', 'foreground.c', 'job.c', 'registry.c', 'result_file.c', 'run.c',
      'terminal.c',
      'session/checker.c', 'session/client.c', 'session/exposed.c', 'session/job_io.c',
      'session/jobs.c', 'session/peer.c', 'session/place.c', 'session/protocol.c',
      'session/publish.c', 'session/server.c',
    ),
    dependencies: [audit, launcher, policy, proxy_client],
  ),
)

libmnl = dependency('libmnl')
live = declare_dependency(
  dependencies: [run, libmnl],
  link_with: static_library('live', 'live.c', dependencies: [run, libmnl]),
)
