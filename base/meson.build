base = declare_dependency(
  include_directories: top,
  link_with: static_library('base',
    files(
      'account.c', 'arena.c', 'base64.c', 'buffer.c', 'capability.c', 'channel.c', 'clock.c',
      'error.c', 'fd.c', 'listing.c', 'path.c', 'pipes.c', 'places.c', 'program.c',
      'pump.c', 'relay.c', 'socket.c', 'text.c',
      'units.c', 'wire.c',
    ),
    include_directories: top,
  ),
)
