project('osabox', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')

flags = [
  '-fstack-protector-strong', '-fstack-clash-protection', '-ftrivial-auto-var-init=zero',
  '-ffunction-sections', '-fdata-sections',
  '-Wformat=2', '-Wshadow', '-Wvla', '-Wmissing-prototypes', '-Wimplicit-fallthrough',
]
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  flags += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
endif
add_project_arguments('-D_GNU_SOURCE', cc.get_supported_arguments(flags), language: 'c')
add_project_link_arguments(
  cc.get_supported_link_arguments('-Wl,-z,relro', '-Wl,-z,now', '-Wl,--gc-sections',
    '-Wl,-z,pack-relative-relocs'),
  language: 'c',
)

libexecdir = get_option('libexecdir') / 'osabox'
config = configuration_data()
config.set_quoted('OSABOX_VERSION', meson.project_version())
config.set_quoted('OSABOX_BINDIR', get_option('prefix') / get_option('bindir'))
config.set_quoted('OSABOX_LIBEXECDIR', get_option('prefix') / libexecdir)
configure_file(output: 'config.h', configuration: config)

top = include_directories('.')
# Each shared library adds about 2% to the start of a sandbox.
inih = dependency('inih', static: get_option('static_parsers'))
jansson = dependency('jansson', static: get_option('static_parsers'))
# Debian's mbedTLS 2.28 comes without pkg-config files.
mbedtls = []
foreach name : ['mbedtls', 'mbedx509', 'mbedcrypto']
  found = dependency(name, required: false)
  mbedtls += found.found() ? found : cc.find_library(name)
endforeach
mbedcrypto = mbedtls[2]

subdir('base')
subdir('plan')
subdir('audit')
subdir('images')
subdir('workspace')
subdir('policy')
subdir('cgroup')
subdir('launcher')
subdir('helper')
subdir('secrets')
subdir('netproxy')
subdir('tools')
subdir('run')
subdir('bwrap')
subdir('gateway')
subdir('doctor')
subdir('selftest')
subdir('cli')
subdir('clients/python')
subdir('man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
