rules = declare_dependency(dependencies: policy)
