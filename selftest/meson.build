selftest = declare_dependency(
  dependencies: [run, tls],
  link_with: static_library('selftest',
    files('attempts.c', 'judge.c', 'origin.c', 'run.c', 'scene.c', 'selftest.c'),
    dependencies: [run, tls],
  ),
)
probe_sources = files(
  'probe/files.c', 'probe/kernel.c', 'probe/main.c', 'probe/network.c', 'probe/resources.c',
  'probe/session.c',
)
