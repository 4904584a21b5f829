rules = declare_dependency(
  dependencies: [policy, mbedcrypto],
  link_with: static_library('rules',
    files('address.c', 'budget.c', 'dns.c', 'ledger.c', 'rules.c', 'url_path.c'),
    dependencies: [policy, mbedcrypto],
  ),
)
