door = declare_dependency(
  dependencies: plan,
  link_with: static_library('door', 'door.c', 'process.c', 'roots.c', 'system.c', dependencies: plan),
)
