subdir('request')

# Reading the file here makes meson configure again whenever it changes.
shipped = import('fs').read('../policy.ini')
built_in = configuration_data()
built_in.set('POLICY_BUILT_IN',
  '"' + shipped.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"',
)
configure_file(output: 'built_in.h', configuration: built_in)
install_data('../policy.ini', install_dir: get_option('datadir') / 'osabox')

policy = declare_dependency(
  dependencies: [plan, images, workspace, inih],
  link_with: static_library('policy',
    files(
      'check.c', 'find.c', 'format.c',
      'host.c', 'keys.c', 'load.c', 'parse.c', 'spelling.c', 'syntax.c',
      'target.c', 'value.c',
    ),
    request_sources,
    dependencies: [plan, images, workspace, inih],
  ),
)
