bwrap_sources = files(
  'capabilities.c', 'environment.c', 'main.c', 'mounts.c', 'options.c', 'parent.c', 'report.c',
  'settings.c', 'settle.c', 'status.c',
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
