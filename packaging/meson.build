# All of it goes below the prefix. osabox-setup-helper, or the package, takes it from there.
units = 'lib/systemd/system'
configure_file(input: 'osaboxd.socket', output: '@PLAINNAME@', copy: true, install_dir: units)
configure_file(input: 'osaboxd.service.in', output: '@BASENAME@',
  configuration: {'sbindir': get_option('prefix') / get_option('sbindir')},
  install_dir: units,
)
configure_file(input: 'osabox-proxy.socket', output: '@PLAINNAME@', copy: true, install_dir: units)
configure_file(input: 'osabox-proxy@.service.in', output: 'osabox-proxy@.service',
  configuration: {'libexecdir': get_option('prefix') / libexecdir},
  install_dir: units,
)
install_data('drop-metadata.nft', 'logrotate.conf',
  install_dir: get_option('datadir') / 'doc/osabox/examples',
)
configure_file(input: 'sysusers.conf', output: 'osabox.conf', copy: true,
  install_dir: 'lib/sysusers.d',
)
configure_file(input: 'osabox-setup-helper', output: 'osabox-setup-helper', copy: true,
  install_dir: libexecdir,
  install_mode: 'rwxr-xr-x',
)
# The programs look for it beside themselves, and meson writes only to this folder's own mirror.
run_command('ln', '-sf', '../packaging/osabox-setup-helper', meson.project_build_root() / 'cli',
  check: true,
)

bash_completions = get_option('datadir') / 'bash-completion/completions'
install_data('completions/osabox.bash', rename: 'osabox', install_dir: bash_completions)
foreach program : ['osabox-bwrap', 'osaboxctl', 'osaboxd']
  install_symlink(program, pointing_to: 'osabox', install_dir: bash_completions)
endforeach
install_data('completions/osabox.zsh', rename: '_osabox',
  install_dir: get_option('datadir') / 'zsh/site-functions',
)
