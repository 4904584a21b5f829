workspace_sources = files(
  'git.c',
  'git_config.c',
  'git_user.c',
  'home.c',
  'pattern.c',
  'tree.c',
)
workspace = declare_dependency(
  dependencies: plan,
  link_with: static_library('workspace', workspace_sources, dependencies: plan),
)
