cgroup = declare_dependency(
  dependencies: base,
  link_with: static_library('cgroup',
    files('claim.c', 'files.c', 'run.c', 'v1.c', 'v2.c', 'v2_home.c'),
    dependencies: base,
  ),
)

# Apart, since libcgroup has no static form.
cgroup_setup = declare_dependency(
  sources: files('setup.c'),
  dependencies: [cgroup, dependency('libcgroup')],
)
