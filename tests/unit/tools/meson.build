unit_tests += {'name': 'fetch', 'sources': files('test_fetch.c'), 'dependencies': fetch}
