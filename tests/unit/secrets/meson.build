foreach name : ['swap', 'vault']
  unit_tests += {
    'name': 'secrets_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [secrets],
  }
endforeach
