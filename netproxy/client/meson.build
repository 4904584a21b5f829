proxy_client = declare_dependency(
  dependencies: plan,
  link_with: static_library('proxy_client',
    files('client.c', 'protocol.c', 'roots.c', 'system.c'),
    dependencies: plan,
  ),
)
