install_data(
  'osabox/__init__.py', 'osabox/_async.py', 'osabox/_link.py', 'osabox/_protocol.py',
  'osabox/_sync.py', 'osabox/_types.py', 'osabox/py.typed',
  install_dir: 'lib/python3/dist-packages/osabox',
)
install_data('gateway.py', install_dir: get_option('datadir') / 'osabox')
