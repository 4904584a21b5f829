unit_tests += {'name': 'request', 'sources': files('request.c'), 'dependencies': policy}
