osabox-policy(5)

# NAME

osabox-policy - the trust map that decides what a command may do

# DESCRIPTION

A *level* says how tight the walls are. A *grant* allows something more. A *row*
gives one level, and any grants, to an agent whose input comes from some source.

```
[trust]
researcher/* = strict + web
*/*          = strict

[level strict]
rung = 2

[grant web]
allow   = arxiv.org, docs.python.org
methods = GET, HEAD
```

*osaboxctl policy check* reads the policy and names its first fault, with file
and line. It also warns, and still succeeds, where a row has both private data
(*archive*, *write*, or a *read* that is no toolchain's) and a way out (*allow*, *tunnel*,
*tcp*).
*osaboxctl policy show* prints the policy as tables. A policy with a fault runs
nothing.

A sandbox has no network. A grant with *allow* or *tunnel* lets it make HTTPS
requests through *osabox-proxy*(8), and one with *tcp* plain connections. One
grant must permit a request whole: two never pool their hosts and methods.

# FILES

Osabox reads one policy, the first of:

. The file given to *--policy*.
. The file named by *$OSABOX_POLICY*, which must be an absolute path.
. _$XDG_CONFIG_HOME/osabox/policy.ini_, by default _~/.config/osabox/policy.ini_.
. _/etc/osabox/policy.ini_.
. The built-in one. A copy to start from is installed as _share/osabox/policy.ini_.

It never looks in the current directory. A named file that is missing is an
error. So is a usual place that cannot be read, or that is a dangling symlink.

# PRESETS

These sections are built in, and any policy or flag can name them. A copy is
installed as _share/osabox/presets.ini_.

[- *Preset*
:- *Holds*
|  level coding
:  rung 1, a project home, git, snapshots, hide, hold, every toolchain
|  toolchain python, node, rust, go, java
:  their usual installers' directories
|  grant pypi, npm, crates, goproxy, maven, github
:  downloads only

*coding* has 4G of memory, every CPU, 1024 tasks, 10m, 2G of _/tmp_ and 10G of
growth. It takes the keys that it does not set from [defaults], except *engine*,
*image* and *seccomp*. The lists of [defaults] follow its own, so its exceptions
lift nothing that they hide or hold.

A policy's own section of the same name replaces a preset. With *extends* and
that name, it starts from the preset instead.

# SYNTAX

The file is UTF-8, with or without a byte order mark, and its lines end with LF,
CRLF or CR. It may be 1M long, and so may a line. It may define 256 levels.

Sections, keys and names ignore letter case. A name has up to 128 ASCII letters,
digits and *\_ - . @*. A section, a row, and a key that is not a list may each
stand once. Their order does not matter.

A *#* or *;* starts a comment at the start of a line or after a blank.

A list takes commas, repeated keys and indented lines. An indented line that
reads as _key_ = _value_, with those blanks, is a key.

```
allow = arxiv.org, docs.python.org
allow = en.wikipedia.org,
        upload.wikimedia.org   # its pictures
```

Straight quotes, single or double, go around a whole entry or around the value
in _NAME_=_VALUE_. They keep commas, blanks and comment signs as text, and there
are no escapes. Quotes around a whole list leave it a list: they are split at a
comma that another entry plainly follows, which in *protect* is a comma and a
space. Outside quotes and comments, a non-breaking space is a space, and
invisible characters, typographic dashes and curly quotes are refused.

Values are written as follows.

_size_
	512M, 1 GB, 1.5GiB. All are binary: 1G and 1 GB are 1024M. A bare number
	is bytes.

_duration_
	500ms, 60s, 1m30s, 2h, 1d. A bare number is seconds.

_path_
	It starts with / or ~/, and has no "..", wildcard or variable. For an
	account without a home, ~ is _/nonexistent_.

_switch_
	yes, true, on or 1; no, false, off or 0. The default is no.

Any limit may be *none*. Zero is refused, and so is a value too small to be
meant, such as *memory = 512*.

# KEYS

## Above the first section

*version* = _number_
	The version of the format: 1, also when the key is absent. A newer one is
	refused.

## [trust]

Each row is _agent_/_trust_ = _level_ + _grant_ + _grant_... Either name on the
left may be \*, which matches any name. The most specific row wins, wherever it
stands: _a_/_t_, then _a_/\* or \*/_t_, then \*/\*.

The row \*/\* is required. A policy with both _a_/\* and \*/_t_ must have the row
_a_/_t_, to settle which applies.

## [defaults] and [level NAME]

Each level starts from [defaults]. A key of the level *replaces* the default,
and that includes the lists *workdirs* and *keep_env*. Only *protect*, *hide*, *hold*
and *env* *add* to the default's list, so no level loses a protection by naming another.
Those take up to 512 entries in a section.

*extends* = _name_
	Start from that level, and only then from [defaults]. Keys replace and add
	in the same way. A chain may have 16 links, and no circle. Not in [defaults].

*rung* = _number_
	Required, here or in what the level extends. 0 is no isolation, and only the timeout applies. 1 is
	namespaces, seccomp, Landlock and limits. 2 adds a noexec _/tmp_ and a
	tighter filter. 3 is gVisor. Rungs 4 and 5 (microVM, VM) are refused.

*engine* = _name_
	It follows from the rung: none at 0, native at 1 and 2, gvisor at 3.
	Rung 2 may choose podman. Any other pair is refused.

*image* = _name_
	The image that serves as root, at rung 2 or 3, in place of the host's _/usr_
	and _/etc_. *osaboxctl image import* makes one. Its variables come before
	those of *keep_env* and *env*. A run whose image is missing is refused.

*memory* = _size_
	Default 1G, at least 4M.

*cpus* = _number_
	Such as 2, 0.5 or 200%. Default 2, at least 0.01.

*tasks* = _number_
	Processes and threads. Default 64, at least 1.

*timeout* = _duration_
	Default 60s, at least 10ms.

*tmp_size* = _size_
	For each of _/tmp_ and _/dev/shm_. Default 256M, at least 16K.

*work_size* = _size_
	How much the work directory, a kept *home* and a git directory that *git*
	adds may grow, together. Deleting makes room. Default 256M, at least 16K.

*idle* = _duration_
	A session ends after this long with no command, read or published traffic.
	Default 30m, at least 100ms.

*workdirs* = _path_, ...
	If set, the work directory must lie under one of these. A level lifts a
	default with *workdirs = /*. The git directory of a linked worktree, which
	*git* makes writable, may lie elsewhere.

*keep_env* = _name_, ...
	The caller's variables that the command gets. \* and ? are wildcards, and
	letter case counts. An empty list keeps none.

*env* = _NAME_=_VALUE_, ...
	Variables to set. A level's replaces a default of the same name. Nothing is
	expanded, so *osaboxctl policy check* fails at a ~, $PATH or $HOME.

*toolchains* = _name_, ...
	The [toolchain] sections that the command gets, from rung 1 up.

*protect* = _relative path_, ...
	What the command cannot change in the work directory. Put quotes around a
	path that holds a space.

	*.git/hooks* and *.git/config* stand for every writable place in which the
	repository has hooks or settings when the run starts: its submodules and
	worktrees, *core.hooksPath*, included files, and the files that lead git to
	them. If a program outside replaces a protected or hidden path, as *git
	config* does, the run ends with status 125.

	So a command cannot remove a submodule or a worktree that was there before it.
	A run is refused if those places number more than 4096, or one of them cannot
	be read. A _modules_ or _worktrees_ directory that is a symlink is not searched.

*seccomp* = _path_
	Another seccomp profile, for podman. Other engines refuse the key.

*require_cgroup* = _switch_
	Refuse to run where no cgroup can enforce the limits.

*home* = *workdir* | *tmp* | *session* | *project*
	Where *HOME* is. *workdir*, the default, is the work directory, and *tmp* is
	the sandbox's _/tmp_. The other two are kept in Osabox's state directory, and
	appear at _/run/osabox/home_. There is one for each agent and trust, and for
	each session name or work directory. Its growth counts towards *work_size*.
	*osaboxctl home* lists and removes them. At rung 0 the key has no effect.

	A session's home is removed when the session ends. Runs with the same
	*--session* share one, which may be removed after a week without use. A run
	with no session gets *tmp*.

*snapshot* = _switch_
	Keep what each command changes in the work directory, for *osabox changes*
	and *osabox undo*. *--snapshot* does the same.

*snapshot_skip* = _pattern_, ...
	What a snapshot does not keep. A change there is listed as not restorable.
	These patterns, and those of *hide* and *hold*, are as in *gitignore*(5),
	relative to the work directory. Put quotes around one that holds a space.

*snapshot_size* = _size_
	The bound on one work directory's store. The oldest commands are dropped
	first. A run is refused if the directory itself does not fit. Default 4G.

*hide* = _pattern_, ...
	What the command can neither read nor change. The name is still listed.
	Neither it nor a directory above it can be renamed or removed. What a matching
	symlink leads to is hidden too, but another hard link is not. Only a pattern
	that names _.git_ applies inside it. Git cannot record a hidden file, so *git
	commit -a* fails while a tracked one is hidden.

	It covers what is there when the sandbox is built. A run is refused if that is
	more than 512 paths, if a directory of yours cannot be searched, or at rung 0 if
	anything matches. If a matching path appears or changes between a session's
	commands, the sandbox is rebuilt before the next, which ends its jobs.

*hold* = _pattern_, ...
	Files that run later, outside the sandbox. When a command ends, its changes
	to them are taken back, and wait for *osabox accept*. That holds at any depth,
	for new paths too, and in any letter case.

*git* = _switch_
	Let git work as it does outside, and hold what it would run later: hooks,
	settings that run a program, and the paths that *core.hooksPath* and included
	files name. *.git/hooks* and *.git/config* in *protect* then do not apply.

	With neither *--agent* nor *--workdir*, a run in a subdirectory takes the
	repository's top as its work directory, unless that could not be one. It still
	starts in the subdirectory. A linked worktree or a submodule can write its git
	directory elsewhere, if that points back at it and does not contain it.
	That directory has no snapshot, and *osabox undo* lists it as not restorable.

	The command gets your *user.name* and *user.email*, those of *author* and
	*committer*, *init.defaultBranch*, *core.autocrlf*, *pull.rebase*, *pull.ff*,
	*push.default* and *push.autoSetupRemote*, and none of your other settings. Of
	the conditions of *includeIf*, only *gitdir* counts for this. It needs git 2.32.

## [toolchain NAME]

Programs of yours that lie outside _/usr_. At a level with toolchains, *PATH*
keeps, in their order, the caller's entries that lie under a *read* of a
toolchain or grant, under *--ro*, in _/usr_ or in the work directory, and those
that hold a file which *read* names.

*extends* = _name_
	Start from that toolchain. Each list adds to its list.

*read* = _path_, ...
	What the command may read. A path may start with $_NAME_, a variable of
	Osabox's own environment. It is passed over if it is missing, is or holds a
	home, or leads to keys or through a symlink that the command could change.
	Known credentials files, such as _credentials.toml_ and _.npmrc_, are not shown.

*env* = _NAME_=_VALUE_, ...
	Variables to set. A value may start with ~/. One that names a path of *read*
	is set only if that path is shown.

*keep_env* = _name_, ...
	As in a level. The caller's value replaces that of *env*.

*programs* = _name_, ...
	*osabox run* warns if one of these, as the caller's *PATH* finds it, is not shown.

## [grant NAME]

*extends* = _name_
	Start from that grant. Each list adds to its list, except *methods*. That and
	the other keys replace.

*archive* = _path_, ...
	The directories that *--archive* may lie under.

*read* = _path_, ...
	What the command may read.

*write* = _path_, ...
	What the command may read and write.

*allow* = _host_, ...
	Each is _host_ or \*._domain_, then optionally :_port_ (default 443), then
	optionally /_whole_/_segments_ of a path. There is no scheme. Host names
	are ASCII, and an IPv6 address goes in brackets. An empty list allows
	nothing.

	A wildcard covers names at any depth, but not the domain itself. An entry
	with a path refuses the paths that servers read in different ways, such as
	those with "..", "//", ";" or an encoded slash.

	A lone \* is any host on any port, and needs *approve = person*. A grant
	that names the host comes before it. Addresses that are not public stay
	refused.

*tunnel* = _host_, ...
	Hosts whose TLS passes unopened, written without paths. Not in a grant
	that has *secrets*, *approve*, or a path in *allow*.

*tcp* = _host_:_port_, ...
	Hosts that are reached by plain TCP, unopened: ssh, a database, or HTTP
	without TLS. Each connection counts as a request, and its bytes count. With
	*resolve*, a server on the host's loopback; give each a name of its own. No
	wildcards, and at most 64 hosts in a run. Not in a grant that has *approve*,
	or the same host and port in *allow*.

*methods* = _method_, ...
	The methods of HTTP or WebDAV that *allow* permits. Without the key, any.
	It does not reach *tunnel* or *tcp*.

*post* = _host_/_path_, ...
	Where POST is permitted though *methods* lacks it. The path must match whole,
	and \* stands for any text within one segment. *allow* must cover it too.

*requests* = _number_[/_period_]
	A session's budget of requests. Default 60, at least 1. Each user, session
	and grant has a budget of its own, which starts afresh after a day unused.

	With a period, as in 600/h, the budget refills. The period is s, m, h, d or
	a duration such as 10m, from a second to a day. It begins with a request,
	and when it is over the budget is whole again.

*bytes* = _size_[/_period_]
	A session's budget of traffic, both directions together. Default 20M, at
	least 1K.

*resolve* = _host_=_address_:_port_, ...
	Pins a host or a wildcard to an address. Only so can a loopback or private
	address be reached. Link-local and cloud metadata addresses never can.

*ca_file* = _path_
	The certificates with which to verify these hosts.

*secrets* = _name_, ...
	The [secret] sections that the command may use.

*capabilities* = _name_, ...
	The functions that the command may have its gateway carry out, with *call*:
	see *CAPABILITIES*. The grant needs no hosts.

*publish* = _port_, ...
	Ports, and ranges such as 8000-8099, that an agent's session may publish on
	the host's loopback. The host's port must be among them too, or be 0.

*websocket* = _switch_
	A GET that *allow* permits may upgrade to WebSocket. The command can then
	send that host any message, whatever *methods* says.

*approve* = _switch_ | *person*
	Ask before each request: the gateway, or with *person* whoever runs
	*osaboxctl approvals*. A gateway cannot answer for a person.

*approve_timeout* = _duration_ | *none*
	How long a request waits for its answer before it is refused. At least 1s.
	The default is 5m for a person, and 30s for the gateway.

## [secret NAME]

The policy never holds a secret's value.

*env* = _NAME_
	Required. The variable that holds the placeholder.

*hosts* = _host_, ...
	Required. The only hosts that get the value, written without paths.

*header* = _name_, ...
	The only headers that get the value. Default Authorization.

*git* = _switch_
	Git sends the secret as its password to *hosts*, over HTTPS. The user's name
	is the URL's, or else x-access-token. This adds Authorization to *header*.

*store* = user | system
	Whose vault holds the value. Default user.

*users* = _account_, ...
	Who may use a secret with *store = system*. Default nobody.

## [source NAME]

A source of untrusted input; a policy has at most 64. A run that meets it, or has
*--trust* _NAME_, marks its session for good. From then on the row for
_agent_/_NAME_ applies beside the caller's, or with no *--agent* that for
\*/_NAME_. Only the grants that both give remain, from before the first byte of
the reply. The tighter level applies from the next command, for which a kept
sandbox is rebuilt.

The tighter level is the one of the higher rung, with the lower of each limit and
the guards of both. At one rung, one level must be at least as tight as the other
in every key, or the run is refused.

A session that has also held private data (*--archive*, or a grant's *read* or
*write*) needs approval for each request. It gets no *tunnel*, *tcp*, WebSocket
or capability. *osaboxctl sources* lists and clears the marks.

*grants* = _grant_, ...
	A reply under one of these meets the source, in a tunnel or to a call too.

*paths* = _path_, ...
	So does a sandbox that can see one of these or a part of it, before it
	starts. At rung 0 a command sees them all.

## [proxy]

*upstream* = http://_host_:_port_
	A further proxy through which to connect. It looks the names up, so refusing
	internal addresses is then its job.

## [helper]

Ceilings for all of one user's runs through *osaboxd*(8) together. They count
only in the helper's own, root-owned policy. Each may be *none*.

*memory*, *cpus* and *tasks* need cgroup v2. Without it their defaults do not
apply, and setting one makes the helper refuse every connection.

*memory* = _size_
	At least 4M. The runs get no swap. The default is three quarters of the
	host's memory.

*cpus* = _number_
	At least 0.01. The default is *none*: busy users get equal shares.

*tasks* = _number_
	At least 1, but each run needs a few for its builder and init. The default
	is 8192.

*connections* = _number_
	How many connections to the helper at once: one for each run that it
	builds, each connection to its gateway socket and each spare sandbox. At
	least 1; the default is 256. It serves no more than 1024, whatever is set.

*foreign_mounts* = _switch_
	Serve callers in another mount namespace, such as hardened services. Paths
	then mean what they mean on the host. The default is *no*.

# ENGINES

Changing a level's *image*, *engine* or *rung* is all that it takes: options,
limits, egress, secrets and results stay the same. A missing engine or image is
an error, and never a lower rung. *osaboxctl doctor* tries each engine.

*native*
	Needs nothing installed. Where user namespaces are restricted, it goes
	through *osaboxd*(8).

*podman*
	Needs the packages podman and crun, and a host whose cgroups are not hybrid.

*gvisor*
	Needs the package runsc.

The programs are sought in _/usr/local/bin_, _/usr/bin_ and _/bin_, and not in
*PATH*, where a command might have left one.

The last two make user namespaces of their own, which the helper allows nobody.
So *--via helper* is refused. They start from the helper's gateway socket for an
ordinary user wherever they would from that user's shell. On a host that
restricts user namespaces, only root can start them, directly or from
*osabox serve*. For other users there:

- Use the native engine, which takes the same images.
- On Ubuntu, have the admin run *osabox-setup-helper --apparmor* _USER_, and log
  in again. With that profile every program of a member of the group *osabox*
  can get a user namespace; _docs/apparmor.md_ has the details.
- Or have the admin lift the restriction, which opens user namespaces to every
  program of every user:
  *sysctl kernel.apparmor_restrict_unprivileged_userns=0* on Ubuntu, or
  *sysctl kernel.unprivileged_userns_clone=1*.

_docs/podman.md_ and _docs/gvisor.md_, in Osabox's source and below the Debian
package's _/usr/share/doc/osabox_, list what each cannot do.

# CAPABILITIES

A capability gives an agent a function and not a key. From rung 1 up, a sandbox
with a grant that lists any has this tool:

	*call* _NAME_ [_JSON_ | *-*]

The gateway that started the run gets the name and the arguments, as
*osabox-socket*(7) describes, and *call* prints its result as one line of JSON.
The arguments are {} if left out, and *-* reads them from standard input. A name
matches in any letter case, and reaches the gateway in lower case.

The arguments and the result may each have 60,000 bytes. The arguments may be
nested 64 deep, and hold no repeated key, no \\u0000 and no integer beyond 64
bits. The gateway has 30 seconds to answer. Under a plain *osabox run* there is
no gateway, and each call is refused.

A call costs one of the *requests* of the first grant that lists it, and its
arguments and result count as *bytes*. Each call that reaches the proxy, allowed
or not, is a line of the event *call* in the audit log, with *session*, *agent*,
*name*, *grant*, *bytes*, *verdict*, *reason*, and the start of the *arguments*
as text: 8192 bytes, or 512 if the call cost nothing. The result is not logged.

*call* exits with 1 if the function gave an error, 2 for wrong usage or
unreadable arguments, and 3 for a refusal or no result.

# SEE ALSO

*osabox*(1), *osabox-proxy*(8), *osaboxctl*(8), *osaboxd*(8)
