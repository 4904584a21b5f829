subdir('seccomp')

launcher_library = static_library('launcher',
  files(
    'create.c', 'inherited.c', 'protocol.c', 'restriction.c',
    'builder/client.c', 'builder/serve.c',
    'engines/engine.c', 'engines/native/mounter.c', 'engines/native/native.c',
    'engines/gvisor/bundle.c', 'engines/gvisor/gvisor.c', 'engines/gvisor/inner_init.c',
    'engines/gvisor/outer_init.c',
    'engines/gvisor/relay.c',
    'engines/podman/command.c', 'engines/podman/inner_init.c', 'engines/podman/install_root.c',
    'engines/podman/outer_init.c', 'engines/podman/podman.c',
    'init/broker.c', 'init/exec_error.c', 'init/init.c', 'init/landlock.c', 'init/namespaces.c',
    'init/jobs.c', 'init/listeners.c', 'init/main.c', 'init/observe.c', 'init/ports.c',
    'init/privileges.c', 'init/reaper.c', 'init/rlimits.c', 'init/streams.c',
    'mounts/cover.c', 'mounts/mount.c', 'mounts/root.c', 'mounts/tree.c',
    'supervisor/spare.c', 'supervisor/supervisor.c',
    'watch/covers.c', 'watch/growth.c', 'watch/idle.c', 'watch/inodes.c', 'watch/processes.c',
    'watch/sample.c', 'watch/walk.c', 'watch/watch.c',
  ),
  filter_programs,
  dependencies: [plan, cgroup],
)
launcher = declare_dependency(dependencies: [plan, cgroup], link_with: launcher_library)
