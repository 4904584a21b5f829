subdir('custom')
subdir('filter')
subdir('gvisor')
subdir('podman')
subdir('watch')

launcher_library = static_library('launcher',
  files(
    'engine.c', 'foreground.c', 'heritage.c', 'inner.c', 'missing.c', 'registry.c',
    'restriction.c', 'runtime.c', 'terminal.c',
    'builder/client.c', 'builder/line.c', 'builder/protocol.c', 'builder/serve.c',
    'native/broker.c', 'native/cover.c', 'native/init.c', 'native/landlock.c', 'native/mounter.c',
    'native/mounts.c', 'native/namespaces.c', 'native/native.c', 'native/network.c',
    'native/privileges.c', 'native/proxy.c', 'native/reaper.c', 'native/rest.c',
    'native/rlimits.c', 'native/root.c', 'native/steps.c', 'native/streams.c',
    'supervisor/ahead.c', 'supervisor/running.c', 'supervisor/starting.c', 'supervisor/verdict.c',
  ),
  custom_sources, filter_programs, gvisor_sources, podman_sources, watch_sources,
  dependencies: [plan, cgroup],
)
launcher = declare_dependency(dependencies: [plan, cgroup], link_with: launcher_library)
