unit_tests += {
  'name': 'filter',
  'sources': [files('test_filter.c', '../../../../launcher/seccomp/calls.c'), filter_programs],
  'dependencies': [base, dependency('libseccomp')],
}
