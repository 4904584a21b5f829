gvisor_sources = files('gvisor.c', 'inside.c')
