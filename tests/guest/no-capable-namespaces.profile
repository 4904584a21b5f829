# Imitates what Ubuntu 24.04 does to an ordinary user: a user namespace can be made, along with
# the namespaces that it owns, but no id can be mapped, nothing mounted and no interface raised.
profile no-capable-namespaces flags=(attach_disconnected, mediate_deleted) {
  # Making the other namespaces asks for this one. Every other capability is denied.
  capability sys_admin,

  deny mount,
  deny /proc/[0-9]*/setgroups w,
  deny /proc/[0-9]*/[ug]id_map w,

  file,
  network,
  ptrace,
  signal,
  unix,
}
