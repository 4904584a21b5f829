osaboxctl(8)

# NAME

osaboxctl - check the host, the policy and the walls of Osabox, keep its secrets and watch its runs

# SYNOPSIS

*osaboxctl* [*--policy* _FILE_] *doctor*

*osaboxctl* [*--policy* _FILE_] *policy* *init*|*check*|*show*

*osaboxctl* [*--policy* _FILE_] *selftest* [*--level* _NAME_] [*--require-all-blocked*] [*--json*]

*osaboxctl* *secret* [*--system*] *set* _NAME_ | *list* | *rm* _NAME_ | *import* _FILE_ | *rekey*

*osaboxctl* *image* *import* _NAME_ _SOURCE_ | *list* [*--json*] | *rm* _NAME_

*osaboxctl* *home* *list* [*--json*] | *remove* _ID_|_DIRECTORY_...

*osaboxctl* *sources* *list* [*--json*] | *clear* _SESSION_...

*osaboxctl* *cgroup* *setup* [_USER_] | *remove*

*osaboxctl* *ps* [*--json*]

*osaboxctl* *kill* [*--json*] _ID_

*osaboxctl* *approvals* [*--json*] | *approve* _ID_ [*--session*] | *deny* _ID_

*osaboxctl* *log* [_FILTER_...] [*--last* _N_] [*--follow*] [*--system*] [*--json*]

# DESCRIPTION

Every command but *cgroup* answers for the user who runs it. Run it as the user
who will run *osabox*(1).

# OPTIONS

*--policy* _FILE_
	The trust map to use, in place of the one that *osabox-policy*(5) says is
	found.

*--version*
	Print the version.

*--help*
	List the commands or, after a command, its options.

# COMMANDS

## doctor

Prints a line for each check, with *ok*, *unused* (it does not work, and no level
needs it), *warning* (runs work, with less than they could have) or *FAILED*
(runs are refused), and how to fix what is lacking. It creates the state
directory and an empty log if there are none, and changes no setting.

*kernel*
	Linux is 5.15 or later.

*policy*
	The policy is valid.

*native*, *podman*, *gvisor*
	The engine can build a sandbox. One is built, and nothing is run in it. An
	engine that is missing or does not start is a failure only if a level of the
	policy uses it.

*helper*
	*osaboxd*(8) admits you, or is neither set up nor needed.

*apparmor*
	The AppArmor profile for podman and gVisor on Ubuntu is not installed, or it
	works for you.

*landlock*
	The kernel has Landlock, the second wall around files.

*cgroups*
	A cgroup is available. Without one, memory is watched and not capped. That is
	a failure if a row of the policy leads to a level with *require_cgroup*.

*grants*
	Each *read* and *write* path of a grant exists, and each *ca_file* can be
	used. Each that fails gets a line.

*roots*
	The host has public root certificates. Without them, only hosts that have a
	*ca_file* can be verified.

*authority*
	The proxy's key and certificate are whole, private and in date, or not made
	yet. Damage or a wrong date is a warning: the next run with egress mends it.

*secrets*
	Your vault opens, and has each secret that a grant names. For root, so does
	the system's.

*images*
	Each image that a level names has been imported. Each level that lacks its
	image gets a line.

*state*
	The audit log can be opened for writing.

## policy init

Writes a short first policy, whose row *coder/\** has the level *coding* and a
download grant for each toolchain that it finds. The file is that of *--policy*
or *$OSABOX_POLICY*, or else _~/.config/osabox/policy.ini_. It never replaces one.

## policy check

Reads the policy, and reports a fault with its file and line. It also fails at a
~, $PATH or $HOME in *env*, which runs would pass on unexpanded, and at a row
whose level cannot be combined with the one that a source would bring.

## policy show

Prints the trust map, its levels, grants and toolchains as tables, with the
presets that it names. The other presets are listed by name. One table says
what each source would take from each row.

## selftest

Tries to escape from each level of the policy, and prints attempts against
levels. An attempt is *blocked* only if its control succeeded without the wall;
otherwise it is *escaped* or *inconclusive*. It touches none of your files and
sends nothing off the machine. At a level with walls it also tries attempts in
sessions of its own, which it stops before it ends.

*--level* _NAME_
	Try only this level. May be repeated.

*--require-all-blocked*
	Exit with 1 on any other verdict.

*--json*
	Print a list of objects with *attempt*, *level* and *verdict*.

## secret

Keeps the values of the policy's secrets in an encrypted vault. Nothing prints a
value. A crash, a full disk or a second writer loses none. A vault or key that
others can read, or that is a symbolic link, is refused.

A name is up to 128 ASCII letters, digits and \_ - . @, and its letter case is
ignored. A value is 8 to 8192 bytes of UTF-8, with no control character,
no-break or zero-width space, and no space at either end. A vault holds up to
1024 secrets and 1 MiB.

*set* _NAME_
	Add or replace a secret. The value is standard input without its final line
	ending or, on a terminal, is asked for and not shown. The first secret makes
	the vault and its key.

*list*
	Print the names, one a line.

*rm* _NAME_
	Remove a secret.

*import* _FILE_
	Add or replace all the secrets of _FILE_ (*-* is standard input) and print
	their names or, if one is refused, none. _FILE_ is up to 2 MiB of UTF-8, and
	is left as it is. It holds a JSON object of strings, or the _NAME_=_VALUE_
	lines of a .env file, with *export*, # comments and quotes. Nothing is
	expanded: a value with a variable or a backslash needs single quotes, except
	for \\", \\\\ and \\$ within double quotes.

*rekey*
	Encrypt the vault under a new key, and discard the old one.

*--system*
	Use the system's vault. Its files belong to the user *osabox*, whom
	*osabox-setup-helper* makes, and only root changes them.

## image

Keeps the root file systems that a level's *image* can name. It needs no root. A
name is up to 200 ASCII letters, digits and \_ - . @ : / +, and starts with a
letter or a digit.

*import* _NAME_ _SOURCE_
	Add or replace an image, whole or not at all. _SOURCE_ is a directory, a
	tarball with any compression, an archive from *podman save* or *docker save*
	or, if there is no such file, the name of an image that podman has. The last
	two need podman, which never pulls, and keep the image's variables. Devices,
	owners, and setuid and setgid bits are dropped. A name with .. is refused.

*list* [*--json*]
	Print the names and sizes, or a list of objects with *name*, *bytes* and
	*env*.

*rm* _NAME_
	Remove an image. Runs that use it go on, and the last deletes its files.

## home

The homes that *home = project* and *home = session* keep. One that is empty is
not kept.

*list* [*--json*]
	Print a table, or a list of objects with *id*, *kind*, *workdir* or *session*
	(the other is null), *agent* and *trust* (null for a person's), *path*, *bytes*,
	*used* (when its last run or session started) and *in_use*.

*remove* _ID_|_DIRECTORY_...
	Remove the home with that id, or every home of that work directory, which need
	not exist any more. A home that is in use stays, and the command fails.

## sources

The marks of your sessions: see *[source]* in *osabox-policy*(5).

*list* [*--json*]
	Print a table, or a list of objects with *session*, *sources* (as in a result)
	and *private_data* (*time* and *by*, or null).

*clear* _SESSION_...
	Remove all marks of a session, even if they are damaged. It fails while the
	session has a run. Start the agent afresh too, or it still knows what it read.

## cgroup

Gives runs hard limits on a host with cgroup v1, a hybrid host, or one with
cgroup v2 and no systemd, wherever the controllers are mounted. It needs root.
Under cgroup v2 with systemd it refuses, since systemd delegates cgroups there.

*setup* [_USER_]
	Delegate cgroups to _USER_, a name or a uid, until the next boot. The default
	is whoever ran *sudo*, or else root. It may be repeated.

	Under v1 it makes the group _osabox_ in each hierarchy. That belongs to one
	user at a time, the last for whom it was set up. Root can always use it.

	Under v2 it makes _osabox-UID_, and moves the nearest of its own ancestors
	that runs as _USER_ there. That is the shell that ran *sudo* or *su*, and only
	what this shell then starts gets the limits. Root needs no such group. In a
	container it first moves the processes of the top cgroup to _osabox-others_.

*remove*
	Remove those groups, for every user. Shells go to the top cgroup, or in a
	container to _osabox-others_, which stays. A group with a live run stays too,
	and the command fails.

## ps

Lists your live runs and sessions, oldest first, or everyone's if you are root. It sees those
that were started in its own network namespace. Text is quoted as in *log*.

The user is the kernel's word. The agent, trust, session, level, age and command
are the word of that user's *osabox*. One that does not answer within a second,
as after Ctrl-Z, is listed with its id and user alone.

A session of *osabox session start* has one row for all its jobs. In place of a
command it shows [session _NAME_], with each published _HOST_PORT_:_PORT_.

Tasks, memory and CPU time are summed over the run's processes. Memory is what
is resident: a page counts for each process that shares it, and files in _/tmp_
do not count, so it is not the figure that the *memory* limit holds.

*PORTS* are the TCP ports on which something listens inside the sandbox, other
than the proxy's own. They are not known at rung 0, under gVisor, or on a kernel
without *tcp_diag*. *ps* and *kill* need the kernel's *unix_diag*, which
distributions load on demand.

*--json*
	Print a list of objects with *id*, *uid*, *user*, *answered*, *agent*,
	*trust*, *session*, *level*, *age_ms*, *tasks*, *memory* (in bytes),
	*cpu_ms*, *ports* (a list of numbers), *workdir*, *argv*, *argv_truncated*,
	*kept* (true for a session) and *published* (a list of objects with *port* and
	*host_port*, or null if there are none). What is not known is null.

## kill

Ends the run whose id is _ID_, or alone starts with it, and waits up to 10
seconds until it has gone. Its processes get SIGKILL, even if it is suspended,
and its outcome is *cancelled*. Only root can end another user's run.

Given a session's id, it ends the session with all its jobs and published ports.
To end one of your own by its name, use *osabox session stop*.

*--json*
	Print an object with the run's *id* and *uid*.

## approvals

Lists the requests that wait for a person, in your own runs or, for root, in
everyone's. Text is quoted as under *log*. A secret's value is shown as its
placeholder. Headers are not shown. *ps* has the command of each *run*.

*--json*
	Print a list of objects with *id*, *time*, *run*, *uid*, *agent*, *trust*,
	*session*, *workdir*, *grant*, *method*, *host*, *port* and *url*.
	*body* has the first 1,024 bytes, with \\xNN for what cannot be printed.
	*body_truncated* is true if more may follow, and *body_length* is null if the
	command did not say how much. Both hold for a GET that opens a WebSocket.
	*reason* is null if the grant itself asks.

## approve, deny

Lets the request _ID_ through, or refuses it. It fails if that request waits no
more. The answer must come from outside any sandbox, from root or from the run's
user with the run's state directory. The log's line of a request that was
approved has *approved_by*: *person* or *gateway*.

*--session*
	With *approve*: also allow every other request to that host and port in that
	session, in later runs too, until none has come for a day. In a run with no
	session it holds until the run ends.

## log

Prints the audit log, rotated files included, oldest line first. Text that is
not one plain word is quoted, and control characters, invisible ones and unusual
spaces are shown as \\xNN. Damaged lines, as a full disk leaves them, are left out and counted on standard error.

A line must pass every filter. Each but *--since* may be repeated, to let any of
its values pass.

*--agent* _NAME_, *--session* _ID_
	Lines of this agent, in any letter case, or of this session.

*--event* *run*|*session*|*request*|*call*|*mark*|*cleared*|*omitted*|*release*
	Lines of this kind. Any other is an error.

*--outcome* _OUTCOME_
	Runs that ended so. *osabox*(1) lists the outcomes.

*--verdict* *allowed*|*denied*
	Requests and calls with this verdict.

*--host* _HOST_
	Requests to exactly this host, in any letter case.

*--since* _WHEN_
	Lines no older than an age (90m, 2h) or a time in UTC (2026-01-31,
	2026-01-31T23:59, or one copied from the log).

*--last* _N_
	Of the lines that pass, only the last _N_.

*--follow*
	Then go on printing lines as they are written, across rotations. With
	*--last 0*, print only those.

*--system*
	Read the system's log in place of your own. This needs root.

*--json*
	Print one JSON object a line, with every field that is stored.

# THE AUDIT LOG

Each line is one JSON object, in ASCII. Bytes that are not UTF-8 are stored as
U+FFFD. Fields and events may be added, so pass over those that you do not know.

*version*
	1.

*time*
	When the line was written, in UTC: 2026-01-31T23:59:59.123Z.

*event*
	*run*, for a run or a session's command that ended or was refused; *session*,
	for a change to a session; *request*, for a request to
	*osabox-proxy*(8); *call*, for a capability that a command invoked;
	*omitted*, for denials that were counted; *release*, for a system secret that
	a proxy was given; *mark*, for a session that has met a source or held private
	data; *cleared*, for a *session* whose marks were removed.

A *run* has every field of the result that *osabox*(1) describes, and these:

*agent*, *trust*, *session*
	As the caller gave them, up to 255 bytes, or null.

*uid*
	The caller's.

*argv*, *argv_truncated*
	The first 8 KiB of the command, and whether there was more.

*workdir*
	The work directory, or null if the run was refused before it had one.

*grants*
	The names of the run's grants.

*abridged*
	Present, and true, if the line was too long or the disk too full for all of
	it. *argv* then has 256 bytes, and *egress.denied* is empty.

A *session* has *agent*, *trust*, *session*, *uid*, *workdir* and *grants* as a
*run* does, its *level*, and *change*, which is one of these:

*started*
	Its sandbox is ready. A start that is refused leaves a *run* line.

*published*
	With *port*, inside, and *host_port*, on the host's 127.0.0.1.

*rebuilt*
	Its sandbox was built again, for a new source, a new file to hide or a new
	proxy. With the *sources* that it has met.

*ended*
	With *message*, which says why, and is null after *osabox session stop*.

A *mark* has *session*, *agent*, the source's *name* (null for private data) and
*by*, which says what brought it.

A *request* has *session*, *agent*, *method*, *host*, *port*, *path*, *grant*,
*address* (the one dialled), *status*, *bytes*, *verdict* (*allowed* or
*denied*), *reason* (see *osabox-proxy*(8)) and *secrets* (the names of those
that were sent). Where they apply it also has *message* and *misused*.
*osabox-policy*(5) lists the fields of a *call*.

Once a run's denied requests have taken 64 KiB of the log in 10 minutes, the
rest are counted. They leave one *omitted* line, before the next period's first
request or at the run's end. It has *session*, *agent*, *count*, and in
*denials* the *host*, *reason* and *count* of the first 32 kinds.

The environment, input and output are not logged. A run whose log cannot be
opened does not start, and 48 KiB of disk are kept for the lines of the runs in
flight. The line is written when the run ends and is not synced,
so there is none if *osabox* itself gets SIGKILL, and a power cut can lose the
last ones.

# FILES

_$XDG_STATE_HOME/osabox/audit.jsonl_
	The audit log, mode 0600, by default below _~/.local/state_. At 8 MiB it
	becomes _audit.jsonl.1_. Four such files are kept.

_$XDG_STATE_HOME/osabox/approvals/_
	A file for each *approve --session*, which names the session and the host.
	Remove it to take the answer back.

_$XDG_STATE_HOME/osabox/audit.jsonl.overflow_
	Takes the lines of a session that has written 4 MiB more to _audit.jsonl_
	than all others together, so that it cannot rotate theirs away. In the
	system's log a user counts as one session. Each file of the log has an
	overflow of its own, which only one session can reach. That session keeps its
	last four files of 8 MiB there, and pushes out no lines but its own. The
	overflows of four earlier files are kept (_.4_ to _.19_). *log* merges them in
	by time. _audit.share_ holds the count, and may be removed.

_$XDG_STATE_HOME/osabox/homes_
	The kept homes, mode 0700.

_$XDG_STATE_HOME/osabox/marks_
	A file of marks for each session.

_/var/log/osabox/audit.jsonl_
	The system's log.

_$XDG_DATA_HOME/osabox/vault_, _/var/lib/osabox/vault_
	Your vault, by default below _~/.local/share_, and the system's. Mode 0600.

_$XDG_DATA_HOME/osabox/images_
	Your images.

_$XDG_CONFIG_HOME/osabox/vault.key_, _/etc/osabox/vault.key_
	Their keys, mode 0600. A vault cannot be opened without its key.

_$CREDENTIALS_DIRECTORY/osabox-vault-key_, _osabox-system-vault-key_
	systemd credentials which, if present, are used in place of those keys.

# EXIT STATUS

0 on success, 1 if a check or the command failed, 2 if the command line was not
understood.

# SEE ALSO

*osabox*(1), *osabox-policy*(5)
