# The programs are linked here, side by side, so that they find each other in the build
# directory as they do once installed.
fs = import('fs')

options = declare_dependency(
  dependencies: base,
  link_with: static_library('options', 'options.c', dependencies: base),
)

if fs.exists('../launcher/native/sandbox.c') and fs.exists('osabox/explain.c')
executable('osabox',
  files(
    'osabox/explain.c', 'osabox/invocation.c', 'osabox/main.c', 'osabox/result_file.c',
    'osabox/run.c',
  ),
  fs.exists('osabox/explain_json.c') ? files('osabox/explain_json.c') : [],
  dependencies: [options, policy, launcher],
  install: true,
)
endif

control_sources = files('osaboxctl/main.c')
control_flags = []
foreach name : fs.exists('../launcher/native/sandbox.c') ? ['doctor', 'log', 'policy'] : ['log', 'policy']
  if fs.exists('osaboxctl' / name + '.c')
    control_sources += files('osaboxctl' / name + '.c')
    control_flags += '-DHAVE_' + name.to_upper()
  endif
endforeach
if fs.exists('selftest/meson.build')
  subdir('selftest')
  control_sources += selftest_sources
  control_flags += '-DHAVE_SELFTEST'
  executable('osabox-probe', probe_sources,
    dependencies: base,
    install: true,
    install_dir: libexecdir,
  )
endif

if control_flags != []
executable('osaboxctl', control_sources,
  c_args: control_flags,
  dependencies: [options, policy, launcher],
  install: true,
)
endif
