unit_tests += {'name': 'helper', 'sources': files('test_helper.c'), 'dependencies': [helper, jansson]}
