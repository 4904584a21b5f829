# libcgroup and libsystemd are loaded only on a host that needs them.
cgroup = declare_dependency(
  dependencies: [base, cc.find_library('dl', required: false)],
  link_with: static_library('cgroup',
    files(
      'cgroup.c', 'claim.c', 'library.c', 'systemd.c', 'v1.c', 'v2.c', 'v2_home.c', 'v2_users.c',
      'values.c',
    ),
    dependencies: base,
  ),
)
