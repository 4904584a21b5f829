foreach name : [
  'change',
  'git_settings',
  'pattern',
]
  unit_tests += {'name': name, 'sources': files('test_' + name + '.c'), 'dependencies': workspace}
endforeach
