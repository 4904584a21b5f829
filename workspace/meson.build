workspace = declare_dependency(
  dependencies: base,
  link_with: static_library('workspace', files('git.c', 'git_config.c'), dependencies: base),
)
