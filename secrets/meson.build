secrets = declare_dependency(dependencies: [base, mbedcrypto])
