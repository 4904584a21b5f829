# The tool runs inside sandboxes, whose root may have no library.
fetch_needs = [
  base, jansson, cc.find_library('http_parser', static: get_option('static_parsers')),
]

fetch = declare_dependency(
  dependencies: fetch_needs,
  link_with: static_library('fetch',
    files('client/fetch.c', 'client/output.c', 'client/response.c', 'client/url.c'), http_source,
    dependencies: fetch_needs,
  ),
)
