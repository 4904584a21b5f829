osaboxd(8)

# NAME

osaboxd - give ordinary users Osabox's sandbox where user namespaces are denied

# SYNOPSIS

*osaboxd* [*--socket* _PATH_] [*--policy* _FILE_] [*--group* _NAME_]

# DESCRIPTION

*osaboxd* is the helper. It runs as root, in the foreground, and reads no byte
from a client. For each connection that it admits, it starts a process with the
caller's own ids and groups. Which one depends only on the socket:

_PATH_
	*osabox serve*, with no capability, under the helper's policy and never the
	caller's own. See *osabox-socket*(7). Its log is in the home directory of the
	caller's account.

_PATH_*.launch*
	The builder, in a user namespace that root owns. It makes one sandbox, for
	*osabox*(1), *osabox-bwrap*(1) or *osabox serve*, and ends with it.

Where the host has cgroup v2, each starts in a cgroup under the user's ceilings,
and each counts as one of the user's *connections*. That includes the builder of
a gateway's spare sandbox, which waits for up to 60 s after a run: see
*osabox-socket*(7). So a gateway's connection can hold two while it is idle.
A session's builder holds one until the session ends.

Stopping or restarting *osaboxd* ends no run. On *SIGTERM*, *SIGINT* or *SIGHUP*
it serves the connections that it has accepted, removes the sockets if it
made them, and exits.

# OPTIONS

*--socket* _PATH_
	Listen on _PATH_ and _PATH_*.launch*. The default is
	_/run/osabox/osabox.sock_. It is not used when systemd passes the sockets.

*--policy* _FILE_
	The policy, for *[helper]* and for the gateway socket. The default is
	_/etc/osabox/policy.ini_, which may be absent.

*--group* _NAME_
	Serve the members of this group, given by name or number. The default is
	*osabox*.

*--version*
	Print the version.

*--help*
	List the options.

# WHO IS SERVED

Root, and the members of the group. Anyone may connect, and the user database is
asked each time, so joining and leaving both count with no new login. A
connection that is open stays so.

	sudo usermod -aG osabox alice

If the database has no entry for the caller, or for the group's number, the
groups of the calling process decide.

A caller in another user namespace or in a chroot is refused. So is one in
another mount namespace, such as a service with *PrivateTmp=*, unless
*foreign_mounts* is set. *A service that is a member can start processes outside
its own confinement*, with the full rights of its account.

A refusal gives its cause and remedy. It goes to the standard error of
*osaboxd*, and to the client as one line, after which the connection is closed:

```
{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"..."}}
```

# THE POLICY

Only *[helper]* counts; *osabox-policy*(5) lists its keys and their defaults.
The file must belong to root and be writable by nobody else. A change holds from
the next connection on. While the file has a fault, every connection is refused,
with the file and line.

# SETTING IT UP

Root runs *osabox-setup-helper*, which is in _libexec/osabox_ below the prefix.

*osabox-setup-helper* [_USER_]
	Start the helper and the proxy for system secrets, and admit _USER_, who is
	by default whoever ran sudo. Unless the programs are the package's, they are
	first copied to _/usr/local/lib/osabox-helper_.

*--remove*
	Undo all of that, and remove the AppArmor profile. The system's vault and log
	stay.

*--apparmor* [_USER_]
	Start no helper. Add _USER_ to the group osabox, and install the AppArmor
	profile that podman and gVisor need on Ubuntu 24.04 and later. With it, every
	program of a member can get a user namespace.

*--refresh-apparmor*, *--remove-apparmor*
	Renew the profile's files, if it is installed; or remove it.

# RUNNING IT AS A SERVICE

The builders inherit the mount namespace, resource limits, scheduling and system
call filter of *osaboxd*. So its unit must leave it in the host's namespaces,
with _/proc/sys_ and _/sys/fs/cgroup_ writable. Without cgroup v2 the builders
stay in the service's cgroup, and outlive it only with *KillMode=process*.

# FILES

_/run/osabox/osabox.sock_, _/run/osabox/osabox.sock.launch_
	The gateway's socket and the builder's.

_/run/osabox/osabox.sock.slots/_
	Lock files that count each user's connections. Keep them over a restart.

_/sys/fs/cgroup/osabox/user-UID/_
	All of one user's runs.

# EXIT STATUS

0 after a signal to stop, 1 if it cannot serve, 2 for a wrong command line.

# SEE ALSO

*osabox*(1), *osabox-bwrap*(1), *osabox-policy*(5), *osabox-socket*(7),
*osaboxctl*(8)
