audit_sources = files('audit.c', 'reader.c', 'run.c')
