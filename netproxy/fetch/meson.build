# The tool runs inside sandboxes, whose root may have no library.
fetch_needs = [
  base, jansson, cc.find_library('http_parser', static: get_option('static_parsers')),
]

fetch = declare_dependency(
  dependencies: fetch_needs,
  link_with: static_library('fetch',
    files('fetch.c', 'output.c', 'response.c', 'url.c'),
    dependencies: fetch_needs,
  ),
)
