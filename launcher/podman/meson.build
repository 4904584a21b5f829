podman_sources = files('inside.c', 'podman.c')
