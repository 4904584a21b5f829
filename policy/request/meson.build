request_sources = files(
  'binds.c', 'egress.c', 'environment.c', 'git.c', 'hide.c', 'image.c', 'location.c',
  'request.c', 'reserved.c', 'sources.c', 'terms.c', 'toolchain.c', 'workdir.c',
)
