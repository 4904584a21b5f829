selftest_sources = files(
  'attempts.c', 'command.c', 'judge.c', 'level.c', 'origin.c', 'run.c', 'scene.c', 'schedule.c',
)
selftest_needs = [tls]
probe_sources = files(
  'probe/files.c', 'probe/kernel.c', 'probe/main.c', 'probe/network.c', 'probe/resources.c',
  'probe/search.c', 'probe/web.c',
)
