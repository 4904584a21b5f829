subdir('filter')
subdir('watch')

launcher_needs = [plan, cgroup, dependency('libmnl')]
launcher = declare_dependency(
  dependencies: launcher_needs,
  link_with: static_library('launcher',
    files(
      'engine.c', 'foreground.c', 'missing.c', 'registry.c', 'restriction.c', 'terminal.c',
      'verdict.c',
      'builder/client.c', 'builder/protocol.c', 'builder/serve.c',
      'native/cover.c', 'native/init.c', 'native/landlock.c', 'native/namespaces.c',
      'native/network.c',
      'native/privileges.c', 'native/reaper.c', 'native/rlimits.c', 'native/root.c',
      'native/sandbox.c', 'native/streams.c', 'native/mounts.c',
    ),
    filter_programs, watch_sources,
    dependencies: launcher_needs,
  ),
)
