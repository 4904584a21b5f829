unit_tests += {'name': 'growth', 'sources': files('test_growth.c'), 'dependencies': launcher}
