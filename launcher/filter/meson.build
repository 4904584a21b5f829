filter_programs = custom_target('filter_programs',
  output: 'programs.c',
  capture: true,
  command: executable('compile-filter', 'compile.c', 'calls.c',
    include_directories: top,
    dependencies: dependency('libseccomp', version: '>= 2.5', native: true),
    native: true,
  ),
)
