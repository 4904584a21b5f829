audit_sources = files('audit.c', 'denials.c', 'reader.c', 'run.c', 'share.c')
