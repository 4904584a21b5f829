foreach family : filter_families
  programs = custom_target('filter_programs_' + family,
    output: family + '.c',
    capture: true,
    command: [compile_filter, family],
  )
  unit_tests += {
    'name': 'filter_' + family,
    'sources': [files('test_filter.c', '../../../../launcher/seccomp/calls.c'), programs],
    'dependencies': [base, dependency('libseccomp'),
      declare_dependency(compile_args: '-DCPU_FAMILY="@0@"'.format(family))],
  }
endforeach
