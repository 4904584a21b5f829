custom_sources = files(
  'allowed.c', 'command.c', 'descriptors.c', 'identity.c', 'runtime.c', 'stages.c', 'steps.c',
  'wording.c',
)
