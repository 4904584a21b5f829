foreach name : ['channel', 'descriptors', 'memory', 'program', 'text', 'units']
  unit_tests += {
    'name': 'base_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [base],
  }
endforeach
