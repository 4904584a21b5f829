# A library of its own would pass the shared http-parser on to the tools, which link it statically.
http_source = files('http.c')
