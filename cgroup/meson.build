cgroup = declare_dependency(dependencies: base)
