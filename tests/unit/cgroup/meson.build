unit_tests += {'name': 'cgroup', 'sources': files('test_cgroup.c'), 'dependencies': cgroup}
