subdir('request')

policy = declare_dependency(
  dependencies: [plan, inih],
  link_with: static_library('policy', request_sources, dependencies: [plan, inih]),
)
