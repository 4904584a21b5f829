scdoc = find_program('scdoc')

pages = [
  'osabox.1', 'osabox-bwrap.1', 'osabox-policy.5', 'osabox-socket.7', 'osaboxctl.8', 'osaboxd.8',
  'osabox-proxy.8',
]

foreach page : pages
  custom_target(page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
