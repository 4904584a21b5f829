selftest_sources = files(
  'attempts.c', 'command.c', 'judge.c', 'level.c', 'run.c', 'scene.c', 'schedule.c',
)
probe_sources = files(
  'probe/files.c', 'probe/kernel.c', 'probe/main.c', 'probe/network.c', 'probe/resources.c',
)
