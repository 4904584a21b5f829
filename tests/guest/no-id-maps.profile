# Imitates Ubuntu 24.04 for a process that joins the namespace of osabox-userns. Ubuntu takes the
# capabilities of one that makes a user namespace, and not of one that joins it. A profile of this
# kernel cannot tell the two apart, so it denies the first step that only the maker needs.
profile no-id-maps flags=(attach_disconnected, mediate_deleted) {
  deny /proc/[0-9]*/setgroups w,
  deny /proc/[0-9]*/[ug]id_map w,

  # As from `unconfined`: it gets the profile that attaches to it, if one is loaded.
  /usr/local/lib/osabox-userns pix,

  # These start with CAP_SYS_ADMIN in that namespace, and Ubuntu lets such a process make more.
  /usr/bin/podman ux,
  /usr/bin/runsc ux,

  /{,**} rwlkmix,
  capability,
  mount,
  network,
  pivot_root,
  ptrace,
  signal,
  umount,
  unix,
}
