# The programs are linked here, side by side, so that they find each other in the build
# directory as they do once installed.

# For programs that run inside sandboxes, whose image may have another libc or none, and for those
# that start with each sandbox, which takes a tenth longer with a shared libc.
static = []
if get_option('static_parsers') and get_option('b_sanitize') == 'none'
  static = ['-static-pie']
endif

options = declare_dependency(
  dependencies: plan,
  link_with: static_library('options', 'options.c', 'print.c', dependencies: plan),
)

executable('osabox',
  files(
    'osabox/explain.c', 'osabox/history.c', 'osabox/hook.c',
    'osabox/invocation.c', 'osabox/main.c',
    'osabox/mcp.c', 'osabox/run.c', 'osabox/serve.c', 'osabox/session.c',
  ),
  link_args: static,
  dependencies: [options, gateway],
  install: true,
)

executable('osabox-bwrap', 'bwrap/main.c', link_args: static, dependencies: bwrap,
  install: true,
)

executable('osaboxctl',
  files(
    'osaboxctl/approvals.c', 'osaboxctl/cgroup.c', 'osaboxctl/home.c',
    'osaboxctl/doctor.c', 'osaboxctl/image.c', 'osaboxctl/kill.c', 'osaboxctl/log.c',
    'osaboxctl/main.c', 'osaboxctl/policy.c', 'osaboxctl/ps.c',
    'osaboxctl/secret.c', 'osaboxctl/selftest.c', 'osaboxctl/sources.c',
  ),
  dependencies: [options, cgroup_setup, live, doctor, images_import, secrets_import, selftest],
  install: true,
)

executable('osabox-probe', probe_sources,
  link_args: static,
  dependencies: base,
  install: true,
  install_dir: libexecdir,
)

executable('osabox-file', '../tools/file.c',
  link_args: static,
  dependencies: base,
  install: true,
  install_dir: libexecdir,
)

executable('osabox-init', 'init/main.c',
  link_args: static,
  dependencies: launcher,
  install: true,
  install_dir: libexecdir,
)

# It needs no library by name, so that it loads beside any libc.
shared_module('osabox-statx', '../launcher/engines/gvisor/statx.c',
  name_prefix: '',
  c_args: '-fno-stack-protector',
  link_args: '-nostdlib',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: libexecdir,
)

libsystemd = dependency('libsystemd', required: false)
if libsystemd.found()
  executable('osabox-scope', 'scope/main.c',
    dependencies: [base, libsystemd],
    install: true,
    install_dir: libexecdir,
  )
endif

executable('osabox-builder', 'builder/main.c',
  link_args: static,
  dependencies: bwrap,
  install: true,
  install_dir: libexecdir,
)

executable('osabox-userns', 'userns/main.c',
  link_args: static,
  dependencies: base,
  install: true,
  install_dir: libexecdir,
)

executable('osaboxd', 'osaboxd/main.c',
  dependencies: [options, policy, helper],
  install: true,
  install_dir: get_option('sbindir'),
)

foreach name, needs : {'proxy': proxy_server, 'fetch': fetch, 'call': fetch}
  executable('osabox-' + name, (name == 'proxy' ? '.' : '../tools') / name / 'main.c',
    dependencies: needs,
    link_args: name == 'proxy' ? [] : static,
    install: true,
    install_dir: libexecdir,
  )
endforeach
