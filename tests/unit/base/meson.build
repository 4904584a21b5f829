foreach name : ['descriptors', 'memory', 'text', 'units']
  unit_tests += {
    'name': 'base_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [base],
  }
endforeach
