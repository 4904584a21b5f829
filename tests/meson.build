# Unit tests mirror the folders. Each adds {'name', 'sources', 'dependencies'} to `unit_tests`.
cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

unit_tests = []
foreach folder : [
  'audit', 'base', 'cgroup', 'helper', 'launcher/seccomp', 'launcher/watch', 'tools',
  'netproxy/rules', 'netproxy/server', 'netproxy/tls', 'policy', 'policy/request', 'run', 'secrets',
  'workspace',
]
  subdir('unit' / folder)
endforeach

foreach unit : unit_tests
  test(unit['name'],
    executable('test_' + unit['name'], unit['sources'],
      dependencies: [cmocka, unit['dependencies']],
      build_by_default: false,
    ),
    env: {'OSABOX_FIXTURES': meson.current_source_dir() / 'fixtures'},
  )
endforeach
