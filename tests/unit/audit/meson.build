unit_tests += {'name': 'audit', 'sources': files('test_audit.c'), 'dependencies': audit}
