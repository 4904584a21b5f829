# The programs are linked here, side by side, so that they find each other in the build
# directory as they do once installed.
subdir('selftest')

options = declare_dependency(
  dependencies: base,
  link_with: static_library('options', 'options.c', dependencies: base),
)

executable('osabox',
  files(
    'osabox/explain.c', 'osabox/explain_json.c', 'osabox/invocation.c', 'osabox/main.c',
    'osabox/result_file.c', 'osabox/run.c',
  ),
  dependencies: [options, policy, launcher],
  install: true,
)

executable('osaboxctl',
  files('osaboxctl/doctor.c', 'osaboxctl/log.c', 'osaboxctl/main.c', 'osaboxctl/policy.c'),
  selftest_sources,
  dependencies: [options, policy, launcher],
  install: true,
)

executable('osabox-probe', probe_sources,
  dependencies: base,
  install: true,
  install_dir: libexecdir,
)

executable('osabox-builder', 'builder/main.c',
  dependencies: launcher,
  install: true,
  install_dir: libexecdir,
)

executable('osaboxd', 'osaboxd/main.c',
  dependencies: [options, policy, helper],
  install: true,
  install_dir: get_option('sbindir'),
)
