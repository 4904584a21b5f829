unit_tests += {'name': 'job', 'sources': files('test_job.c'), 'dependencies': run}
unit_tests += {'name': 'run', 'sources': files('test_run.c'), 'dependencies': run}
unit_tests += {'name': 'hints', 'sources': files('test_hints.c'), 'dependencies': run}
