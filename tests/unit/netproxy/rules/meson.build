foreach name : ['address', 'budget', 'rules']
  unit_tests += {'name': name, 'sources': files('test_' + name + '.c'), 'dependencies': rules}
endforeach
