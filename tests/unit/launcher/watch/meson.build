unit_tests += {
  'name': 'growth',
  'sources': [files('test_growth.c'), watch_sources],
  'dependencies': plan,
}
