unit_tests += {'name': 'handlers', 'sources': files('test_handlers.c'), 'dependencies': proxy_server}
