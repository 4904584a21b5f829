foreach name : ['meaning', 'refusal', 'shipped']
  unit_tests += {
    'name': 'policy_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [policy],
  }
endforeach
