request_sources = files()
