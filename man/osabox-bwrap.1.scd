osabox-bwrap(1)

# NAME

osabox-bwrap - run bubblewrap's command line on Osabox's launcher

# SYNOPSIS

*osabox-bwrap* [_options_] [*--*] _COMMAND_ [_ARG_...]

# DESCRIPTION

*osabox-bwrap* takes the options of bubblewrap 0.12 and builds the sandbox that
they describe: an empty root, filled in the order given. It adds no wall unasked,
reads no trust map and writes no log. Where the host denies user namespaces, it
has *osaboxd*(8) build the sandbox.

A link named *bwrap* is installed in _PREFIX_/libexec/osabox/compat. Put that
directory first in *PATH* for the programs that should use it. A program that
runs /usr/bin/bwrap by its full path needs a setting of its own. The name changes
only the usage line, which repeats it, and the start of messages:
"osabox-bwrap:" under that name, and "bwrap:" under any other.

# OPTIONS

Each operand is a word of its own. Options end at *--*, or at the first word
that is not one. An _FD_ is the number of an open descriptor, which the command
then does not get. It gets all the others.

## General

*--help*, *--version*
	The version reads "bubblewrap 0.12.0".

*--args* _FD_
	Read more options from _FD_, each word ended by a NUL. They cannot hold
	the command, or another *--args*.

*--argv0* _VALUE_
	The command's argv[0].

*--level-prefix*
	Start each later message with its syslog level: <3> or <4>.

## Namespaces

The mount namespace is always new.

*--unshare-user*, *--unshare-ipc*, *--unshare-pid*, *--unshare-net*, *--unshare-uts*, *--unshare-cgroup*
	Make that namespace. The first is implied for a caller who is not root and
	gives no *--userns*. A new network has only a loopback.

*--unshare-user-try*, *--unshare-cgroup-try*
	Make it if the kernel has that kind.

*--unshare-all*
	All six, with user and cgroup only tried.

*--share-net*
	Undo an earlier request for a network namespace.

*--userns* _FD_, *--userns2* _FD_
	Build the sandbox in the first user namespace, and then enter the second.

*--pidns* _FD_
	Run in this pid namespace or, with *--unshare-pid*, in a new one below it.

*--disable-userns*
	The command can make no user namespace. Needs *--unshare-user*.

*--assert-userns-disabled*
	Fail if it could make one.

*--uid* _UID_, *--gid* _GID_
	The caller's ids as seen inside. Other ids need a user namespace.

*--hostname* _NAME_
	Needs *--unshare-uts*.

## Files

A _SRC_ is a path on the host and a _DEST_ a path inside. Missing parents of
_DEST_ are made, also within a writable bind, with mode 0700. For the options
that take *--perms*, the group and others may also read and enter them, if the
mode gives them anything.

*--bind*, *--ro-bind*, *--dev-bind* _SRC_ _DEST_
	Show _SRC_ and the mounts below it: writable, read-only, or writable with
	working devices.

*--bind-try*, *--ro-bind-try*, *--dev-bind-try* _SRC_ _DEST_
	The same, if _SRC_ exists.

*--bind-fd*, *--ro-bind-fd* _FD_ _DEST_
	Show the file or directory that _FD_ has open.

*--remount-ro* _DEST_
	Make that mount read-only, but none below it.

*--overlay-src* _SRC_
	Add a layer, lowest first, to the overlay that must follow.

*--overlay* _RWSRC_ _WORKDIR_ _DEST_
	Stack the layers. Writes go to the host's _RWSRC_; _WORKDIR_ is an empty
	directory on the same file system.

*--tmp-overlay* _DEST_, *--ro-overlay* _DEST_
	Stack them so that writes end with the sandbox, or two or more read-only.

*--proc* _DEST_
	A /proc: the caller's, unless the pid namespace is new or joined.

*--dev* _DEST_
	A tmpfs with null, zero, full, random, urandom, tty, shm, terminals of its
	own and, if standard output is a terminal, that one as console.

*--tmpfs* _DEST_, *--mqueue* _DEST_, *--dir* _DEST_
	An empty tmpfs, the POSIX message queues, or a directory.

*--file* _FD_ _DEST_
	Write what _FD_ holds to _DEST_, with mode 0666.

*--bind-data*, *--ro-bind-data* _FD_ _DEST_
	Mount a copy of what _FD_ holds on _DEST_, with mode 0600.

*--symlink* _TEXT_ _DEST_
	Make a symlink, unless that very one is there.

*--chmod* _OCTAL_ _DEST_
	Change the mode of something that exists.

*--perms* _OCTAL_
	The mode for the next option, which is *--dir*, *--tmpfs*, *--file*,
	*--bind-data* or *--ro-bind-data*.

*--size* _BYTES_
	The size for the next option, which is *--tmpfs*. It may be combined with
	*--perms*.

## The command

*--chdir* _DIR_
	Start there. Otherwise the first that exists inside of the current
	directory, *HOME* and /. *PWD* is set to it.

*--setenv* _VAR_ _VALUE_, *--unsetenv* _VAR_, *--clearenv*
	Change the caller's environment, in order.

*--cap-add* _CAP_, *--cap-drop* _CAP_
	Change its capabilities, in order. _CAP_ is a name such as CAP\_CHOWN, a
	number, or ALL. Root starts with those that it has, and others with none.

*--seccomp* _FD_, *--add-seccomp-fd* _FD_
	Load a compiled cBPF filter: the last of the first option, or each of the
	second in order. They cannot be combined.

*--exec-label* _LABEL_, *--file-label* _LABEL_
	The SELinux context of the command, and of the sandbox's own files.

*--new-session*
	Part it from the controlling terminal. Without this or a filter, it may be
	able to type into that terminal.

*--die-with-parent*
	Kill it when *osabox-bwrap* or its parent process ends.

*--as-pid-1*
	Run it with no init above it. Needs *--unshare-pid*, and excludes
	*--lock-file*.

*--not-a-security-boundary*
	Accepted. In bubblewrap it waives a failure to remount what lies below a
	bind. Here a bind gets its flags in one step, so there is nothing to waive.

## Watching from outside

*--info-fd* _FD_
	Write a JSON object with *child-pid* and the new namespaces' ids, and close
	_FD_.

*--json-status-fd* _FD_
	Write the same as one line and, if the command ran, a line with *exit-code*.

*--block-fd* _FD_
	Start the command once _FD_ is readable.

*--userns-block-fd* _FD_
	Write no id maps, and wait until _FD_ is readable, while the caller does.
	Needs *--unshare-user* and *--info-fd*.

*--sync-fd* _FD_, *--lock-file* _DEST_
	Hold _FD_ open, or a read lock on _DEST_, until the sandbox ends.

## Beyond bubblewrap

Each takes its value as in *osabox*(1). A limit other than "none" implies
*--unshare-pid*.

*--memory* _SIZE_, *--cpus* _N_, *--timeout* _TIME_
	For example 1G, 0.5 and 60s.

*--tasks* _N_
	Processes and threads. It also implies *--unshare-user-try*, unless
	*--userns* is given.

*--via* auto|direct|helper
	Who builds the sandbox. With auto, the helper does where the host denies
	user namespaces.

# DIFFERENCES FROM BUBBLEWRAP

## Always

- A refused user namespace is worded differently, since glycin runs without a
  sandbox when it reads bubblewrap's wording. Control characters in a message
  are escaped.
- *--die-with-parent* follows the parent process, and not the thread that
  started *osabox-bwrap*. It holds from the start, also while *--args* is read.
- What bubblewrap passes over in silence draws a warning: *--perms* or *--size*
  as the last option, and words after the options in *--args*.
- These are errors: an id or descriptor above 2147483647, which bubblewrap may
  wrap around; a capability with trailing text; and a *--userns-block-fd*,
  *--block-fd* or *--sync-fd* that is not open.
- *--args* takes up to a million words in all and 64 MiB each time, and the
  command line has no limit of its own. Bubblewrap stops at 9000 words.
- The filters of *--add-seccomp-fd* are read after all the options, so another
  error may be reported before theirs.
- *PWD* comes last in the environment, and of two inherited variables with one
  name only the first is kept.
- If root adds a capability that it lacks, the command gets the others that were
  named. Bubblewrap then leaves it all of root's, despite *--cap-drop*.
- /proc/self/mountinfo has other names for the file behind *--bind-data* and for
  an overlay's layers.
- A bind's flags also reach the mounts below it that other mounts cover.
- The errors for a filter that the kernel rejects, and for a bad *--pidns*, are
  shorter. A failure to mount *--bind-data*, or to find the mount for
  *--remount-ro*, may be worded differently.
- The command starts only once every *--lock-file* is held.
- The command does not get the descriptor of *--userns-block-fd*.
- There is no *--debug-opt*.
- SELinux labels are implemented but untested.

## With a limit

- Everything in the sandbox ends with the command, and with *osabox-bwrap*.
- The command is in a new session, so that it cannot stop what watches it. Its
  terminal and signals are as through the helper.
- *--proc* makes _sys_, _irq_, _bus_ and _sysrq-trigger_ read-only for every
  caller. A command that keeps root's capabilities can undo that, and its limits.
- Without a cgroup, memory is watched and not hard: each tmpfs is capped at the
  memory limit, and a memfd is not seen. *--as-pid-1* is then refused with
  *--memory* or *--tasks*. *--cpus* is an affinity, which the command can widen.

## Through the helper

- These are refused by name: *--cap-add*, *--userns*, *--userns2*, *--pidns*,
  *--userns-block-fd*, a *--uid* or *--gid* other than the caller's, the
  overlays and the labels.
- The command cannot make user namespaces.
- It is always in a new session. On a terminal it has a pty of its own, and
  Ctrl-Z does not stop it.
- It gets the signals that are sent to *osabox-bwrap*, and ends if that is killed.
- /dev/pts belongs to the overflow uid, and uid\_map and gid\_map differ.
- /proc/self/exe is not bwrap, and /dev/console is the caller's terminal.
- A file of the caller's whose mode shuts the caller out cannot be bound or made.
- Root cannot use it.
- The options may come to 8 MiB, and the descriptors to 1024.
- A namespace that is not unshared must be the host's.

# SANDBOX-RUNTIME

@anthropic-ai/sandbox-runtime 0.0.78 works with its default settings once the
link is on *PATH*. Through the helper it needs one more:

```
{"network": {"allowAllUnixSockets": true}}
```

Its filter for unix sockets makes a user namespace, so without the setting each
command fails, unrun, with "apply-seccomp: unshare(CLONE\_NEWUSER): No space left
on device". With it, the command can connect to those of the host's unix sockets
that its file rules leave visible.

# EXIT STATUS

The command's own, or 128 plus the signal that ended it. 1 if it was not
started, for any reason. 124 if *--timeout* stopped it, and 137 if *--memory* did;
a message then says so.

# EXAMPLES

Build with the host's /usr, no network and bounded resources:

```
osabox-bwrap --memory 1G --cpus 2 --tasks 64 --timeout 10m \\
	--unshare-all --die-with-parent --new-session \\
	--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \\
	--symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp \\
	--ro-bind-try /etc/alternatives /etc/alternatives \\
	--bind "$PWD" "$PWD" -- make
```

On Debian, _/etc/alternatives_ is what leads from cc to the compiler.

# SEE ALSO

*bwrap*(1), *osabox*(1), *osaboxd*(8)
