cgroup = declare_dependency(
  link_with: static_library('cgroup', 'cgroup.c', dependencies: base),
  dependencies: base,
)
