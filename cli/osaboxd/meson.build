osaboxd = executable('osaboxd', 'main.c',
  dependencies: [options, policy, helper],
  install: true,
  install_dir: get_option('sbindir'),
)
