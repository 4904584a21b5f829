tls = declare_dependency(
  link_with: static_library('tls',
    'authority.c', 'certificate.c', 'context.c', 'hello.c', 'library.c', 'session.c',
    'verify.c',
    dependencies: [base, mbedtls],
  ),
  dependencies: [base, mbedtls],
)
