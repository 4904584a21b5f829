# The tables' constants come from the build machine's headers, and these two agree on them.
filter_families = ['x86_64', 'aarch64']
assert(build_machine.cpu_family() == host_machine.cpu_family() or
  (build_machine.cpu_family() in filter_families and host_machine.cpu_family() in filter_families),
  'A cross build works only between amd64 and arm64. Build on the target architecture.')

compile_filter = executable('compile-filter', 'compile.c', 'calls.c',
  include_directories: top,
  dependencies: dependency('libseccomp', version: '>= 2.5', native: true),
  c_args: '-D_GNU_SOURCE',
  native: true,
)
filter_programs = custom_target('filter_programs',
  output: 'programs.c',
  capture: true,
  command: [compile_filter, host_machine.cpu_family()],
)
