secret_command_sources = files('command.c', 'import.c', 'input.c')
