# The programs are linked here, side by side, so that they find each other in the build
# directory as they do once installed.
subdir('selftest')
subdir('secret')
if import('fs').exists('osaboxctl/meson.build')
  subdir('osaboxctl')
endif

options = declare_dependency(
  dependencies: base,
  link_with: static_library('options', 'options.c', dependencies: base),
)

executable('osabox',
  files(
    'osabox/explain.c', 'osabox/explain_json.c', 'osabox/invocation.c', 'osabox/main.c',
    'osabox/result_file.c', 'osabox/run.c', 'osabox/serve.c',
  ),
  dependencies: [options, gateway],
  install: true,
)

executable('osaboxctl',
  files('osaboxctl/doctor.c', 'osaboxctl/log.c', 'osaboxctl/main.c', 'osaboxctl/policy.c'),
  selftest_sources,
  secret_command_sources, get_variable('admin_sources', []),
  dependencies: [options, policy, launcher, secrets, selftest_needs],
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

if is_variable('proxy_server')
  executable('osabox-proxy', 'proxy/main.c',
    dependencies: proxy_server,
    install: true,
    install_dir: libexecdir,
  )
endif

if is_variable('fetch')
  executable('osabox-fetch', 'fetch/main.c',
    dependencies: fetch,
    install: true,
    install_dir: libexecdir,
  )
  executable('osabox-call', 'call/main.c',
    dependencies: fetch,
    install: true,
    install_dir: libexecdir,
  )
endif
