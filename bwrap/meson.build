bwrap = declare_dependency(
  dependencies: run,
  link_with: static_library('bwrap',
    files(
      'command.c', 'descriptors.c', 'engine.c', 'identity.c', 'init.c', 'plan.c', 'root.c',
      'options/capabilities.c', 'options/environment.c', 'options/mounts.c', 'options/options.c',
      'options/parent.c', 'options/report.c', 'options/settings.c', 'options/settle.c',
      'options/status.c',
    ),
    dependencies: run,
  ),
)

# For those who put this directory on PATH. The host's own bwrap stays as it is.
# The link is relative where it can be, so that it holds in a prefix that is staged or moved.
compat = libexecdir / 'compat'
to_prefix = []
foreach part : compat.split('/')
  to_prefix += '..'
endforeach
to_prefix = compat.startswith('/') ? get_option('prefix') : '/'.join(to_prefix)
install_symlink('bwrap',
  pointing_to: to_prefix / get_option('bindir') / 'osabox-bwrap',
  install_dir: compat,
)
