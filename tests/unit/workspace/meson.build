foreach name : [
  'pattern',
]
  unit_tests += {'name': name, 'sources': files('test_' + name + '.c'), 'dependencies': workspace}
endforeach
