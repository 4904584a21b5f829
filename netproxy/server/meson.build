http_parser = cc.find_library('http_parser', has_headers: 'http_parser.h')
proxy_needs = [
  audit, proxy_client, rules, tls, secrets, jansson, http_parser,
  dependency('libuv'), dependency('libseccomp', version: '>= 2.5'),
]

proxy_server = declare_dependency(
  dependencies: proxy_needs,
  link_with: static_library('proxy_server',
    'approval.c',
    'call.c', 'confine.c', 'connection.c', 'exchange.c', 'greeting.c', 'inspect.c', 'link.c',
    'listen.c', 'narrowing.c', 'origin.c', 'resolver.c', 'rewrite.c', 'server.c', 'start.c', 'supervisor.c', 'system.c',
    'tcp.c', 'tunnel.c', 'frames.c', 'websocket.c', http_source,
    dependencies: proxy_needs,
  ),
)
