audit_sources = files('audit.c', 'run.c')
