audit = declare_dependency(
  dependencies: plan,
  link_with: static_library('audit',
    files('audit.c', 'denials.c', 'filter.c', 'reader.c', 'share.c'),
    dependencies: plan,
  ),
)
