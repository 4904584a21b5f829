tls = declare_dependency(dependencies: [base, mbedtls])
