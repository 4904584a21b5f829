unit_tests += [
  {'name': 'tls_authority', 'sources': files('test_authority.c'), 'dependencies': tls},
  {'name': 'tls_session', 'sources': files('test_session.c'), 'dependencies': tls},
]
