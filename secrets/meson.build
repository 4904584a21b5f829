secrets = declare_dependency(
  dependencies: [base, mbedcrypto],
  link_with: static_library('secrets',
    files('encoding.c', 'entries.c', 'seal.c', 'store.c', 'swap.c', 'vault.c'),
    dependencies: [base, mbedcrypto],
  ),
)

secrets_import = declare_dependency(
  dependencies: [secrets, jansson],
  link_with: static_library('secrets_import',
    files('import.c'),
    dependencies: [secrets, jansson],
  ),
)
