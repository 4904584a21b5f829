watch_sources = files(
  'census.c', 'covers.c', 'growth.c', 'inodes.c', 'processes.c', 'tree.c', 'watch.c',
)
