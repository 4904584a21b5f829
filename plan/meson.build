plan = declare_dependency(
  dependencies: [base, jansson],
  link_with: static_library('plan',
    files('command.c', 'finding.c', 'json.c', 'limit.c', 'marks.c', 'plan.c', 'ports.c',
      'result.c', 'root.c', 'trust.c', 'wire.c'),
    dependencies: [base, jansson],
  ),
)
