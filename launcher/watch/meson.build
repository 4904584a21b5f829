watch_sources = files()
