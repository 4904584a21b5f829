podman_sources = files('command.c', 'furnish.c', 'inside.c', 'keeper.c', 'podman.c')
