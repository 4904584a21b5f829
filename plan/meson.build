subdir('audit')

plan = declare_dependency(
  dependencies: [base, jansson],
  link_with: static_library('plan',
    files('json.c', 'limit.c', 'plan.c', 'result.c', 'root.c', 'wire.c'), audit_sources,
    dependencies: [base, jansson],
  ),
)
