unit_tests += {'name': 'growth', 'sources': files('test_growth.c'), 'dependencies': launcher}
unit_tests += {'name': 'idle', 'sources': files('test_idle.c'), 'dependencies': launcher}
