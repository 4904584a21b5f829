cgroup = declare_dependency(
  dependencies: base,
  link_with: static_library('cgroup',
    files(
      'cgroup.c', 'claim.c', 'systemd.c', 'v1.c', 'v2.c', 'v2_home.c', 'v2_users.c',
      'values.c',
    ),
    dependencies: base,
  ),
)
