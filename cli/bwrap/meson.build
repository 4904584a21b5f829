bwrap_sources = files(
  'capabilities.c', 'environment.c', 'main.c', 'mounts.c', 'options.c', 'parent.c', 'report.c',
  'settings.c', 'settle.c', 'status.c',
)

# For those who put this directory on PATH. The host's own bwrap stays as it is.
install_symlink('bwrap',
  pointing_to: get_option('prefix') / get_option('bindir') / 'osabox-bwrap',
  install_dir: libexecdir / 'compat',
)
