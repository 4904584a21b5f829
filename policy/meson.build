subdir('request')

# Reading the file here makes meson configure again whenever it changes.
built_in = configuration_data()
foreach name, file : {'POLICY_BUILT_IN': '../policy.ini', 'POLICY_PRESETS': 'presets.ini'}
  shipped = import('fs').read(file)
  built_in.set(name,
    '"' + shipped.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"',
  )
endforeach
configure_file(output: 'built_in.h', configuration: built_in)
install_data('../policy.ini', 'presets.ini', install_dir: get_option('datadir') / 'osabox')

policy = declare_dependency(
  dependencies: [plan, images, workspace, inih],
  link_with: static_library('policy',
    files(
      'check.c', 'credentials.c', 'find.c', 'first.c', 'format.c',
      'host.c', 'inherit.c', 'keys.c', 'levels.c', 'load.c', 'marks.c', 'parse.c',
      'spelling.c', 'syntax.c', 'target.c', 'value.c',
    ),
    request_sources,
    dependencies: [plan, images, workspace, inih],
  ),
)
