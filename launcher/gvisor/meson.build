gvisor_sources = files(
  'bundle.c', 'gvisor.c', 'inside.c', 'keeper.c', 'pipes.c', 'pump.c', 'relay.c',
)
