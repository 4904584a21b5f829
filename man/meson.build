scdoc = find_program('scdoc')

foreach page : ['osabox.1', 'osabox-policy.5', 'osaboxctl.8', 'osaboxd.8', 'osabox-proxy.8', 'osabox-socket.7']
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
