doctor = declare_dependency(
  dependencies: [run, secrets, tls],
  link_with: static_library('doctor',
    files('doctor.c'),
    dependencies: [run, secrets, tls],
  ),
)
