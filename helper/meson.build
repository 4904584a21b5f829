helper = declare_dependency(
  dependencies: [base, cgroup],
  link_with: static_library('helper',
    files('peer.c', 'server.c', 'settings.c', 'sockets.c', 'worker.c'),
    dependencies: [base, cgroup],
  ),
)
