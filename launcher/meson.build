subdir('watch')

launcher = declare_dependency(dependencies: [plan, cgroup])
