osabox(1)

# NAME

osabox - run a command that an AI agent chose, in a sandbox

# SYNOPSIS

*osabox run* [_options_] *--* _COMMAND_ [_ARG_...]++
*osabox run* [_options_] *-c* _TEXT_++
*osabox fetch* [_options_] [*--* _FETCH-OPTION_...] _URL_++
*osabox explain* [_options_] [*--json*]++
*osabox session start* _NAME_ [_options_]++
*osabox session exec* _NAME_ [_options_] (*--* _COMMAND_ [_ARG_...] | *-c* _TEXT_)++
*osabox session* *jobs* | *output* | *kill* | *publish* | *list* | *stop* ...++
*osabox changes* [_RUN_] [*--session* _NAME_] [*--held*] [*--diff*] [_PATH_...]++
*osabox undo* | *accept* [_RUN_] [*--session* _NAME_] [*--force*] [_PATH_...]++
*osabox history* [*--session* _NAME_]++
*osabox mcp* [_options_]++
*osabox hook* *claude-code* | *gemini* [_options_] [*--print-config*]++
*osabox serve* *--socket* _PATH_ | *--stdio* [*--policy* _FILE_]++
*osabox* *--help* | *--version*

# DESCRIPTION

*osabox run* runs a command that can write its work directory, read the host's
/usr, and reach only the hosts that it was granted, through *osabox-proxy*(8).
Its streams, exit status and signals behave as if it ran directly. When it ends,
so does everything that it started.

*osabox fetch* takes the same options, and prints what a URL holds. It runs the
*fetch* tool, which every sandbox with egress has, in a sandbox with none of
your files. So the same rules, budget and log apply, to each redirect too. See
*FETCH*.

*osabox explain* takes the same options, runs nothing, and shows the sandbox
that *run* would build on this host.

*osabox session* keeps a sandbox from command to command. See *SESSIONS*.

*osabox changes*, *undo*, *accept* and *history* show what commands did to the
work directory, and take it back. See *CHANGES*.

*osabox mcp* gives a model a session's shell, files and undo. See *MCP*.

*osabox hook* sends an agent CLI's shell commands into a session. See *HOOKS*.

*osabox serve* runs an agent gateway's commands for your own user, until SIGTERM,
SIGINT or SIGHUP, which end them too. It waits up to 5 s for them to be logged.
With *--stdio* it serves one client on standard input and output, and ends with
that input. *osabox-socket*(7) has the protocol. Its *--connection* is how
*osaboxd*(8) starts it.

The trust map, *osabox-policy*(5), decides how tight the walls are. With
*--agent* it decides alone: an option may lower a limit or repeat what the map
gives, and one that would widen anything is refused. Without *--agent* a person
is typing: the \*/\* row is the start, and the options adjust it.

A wall that cannot be built is an error, never a weaker sandbox. Isolation
limits the damage of prompt injection; it does not prevent it.

# OPTIONS

A value follows its option as the next word, or after "=". Only *--env*,
*--grant*, *--allow*, *--ro*, *--rw* and *--publish* may be repeated.

## Who is asking

Names have at most 128 ASCII letters, digits and marks from ".\_-:@+=", and do
not start with a dot.

*--agent* _NAME_
	The agent that chose the command. Needs *--trust*. An agent or trust that
	no other row names gets the \*/\* row. Letter case is ignored.

*--trust* _NAME_
	Where the agent's input came from. Needs *--agent*. The name of a *[source]*
	marks the session.

*--session* _ID_
	Runs of one session share each grant's budget and the sources that they have
	met, and bear its name in the audit log. Without it, a run is a session of its own. The sandbox is
	always a fresh one, even if *osabox session start* has kept one of that name.

*--policy* _FILE_
	The trust map to use. See *FILES* for the default.

## The command

*-c* _TEXT_
	Run _TEXT_ with /bin/sh.

*--workdir* _DIR_
	The directory that the command can write, at its own path. The default is
	the current one. See *PATHS*.

*--no-workdir*
	Show no work directory, so that it does not matter where you stand. The
	command starts in /tmp, which is its home too. A level that keeps homes
	keeps one for the *--session*, if that is given. Refused at rung 0.

*--chdir* _DIR_
	Where the command starts: a path inside, taken from the work directory if
	it is relative.

*--archive* _DIR_
	Show _DIR_ read-only at /archive. It must lie under an *archive* directory
	of one of the run's grants.

*--env* _NAME_[=_VALUE_]
	Set a variable. Those that name a proxy, certificate authorities or a
	secret of the policy are refused, in any letter case. Without a value, pass
	yours on, which then shows in no command line. It must be set and, with
	*--agent*, match the level's *keep_env*. A session keeps the value that
	*session start* had.

*--result* _FILE_
	Write how the run ended to _FILE_, also when it is refused. See *RESULT*.
	Whatever bears that name is replaced, a FIFO too: name a stream as
	_/dev/stdout_, _/dev/stderr_ or _/dev/fd/N_. Put this option first, since
	the value of a mistyped one is taken for the start of the command.

*--via* _WAY_
	How to launch: *direct*, or through the *helper*, *osaboxd*(8), at
	*$OSABOX_SOCKET* (default _/run/osabox/osabox.sock_). The default, *auto*,
	launches directly where that gives namespaces and a cgroup, else through the
	helper, and only then directly with rlimits. Rung 0, podman and gVisor are
	always direct. A helper that takes the call and does not answer is an error,
	so that no command is started twice.

*--json*
	For *explain* only: print one JSON object.

## Limits

Sizes are binary: 256M, 1 GB and 512MiB all work. Without *--agent*, any limit
may be *none*. The defaults given here are the shipped policy's.

From rung 1 on a command dumps no core, and *ulimit -c* has no effect. With no
cgroup, neither has *sched_setaffinity*(2).

*--timeout* _TIME_
	Wall time, such as 5s, 250ms or 1m30s. Default: 60s. It also bounds the wait
	for a reader: what cannot be printed half a second later is dropped. The log
	and a *--result* file are written before that.

*--memory* _SIZE_
	Memory of all processes together. Default: 1G.

*--cpus* _N_
	Processors, such as 1, 0.5 or 200%. Default: 2.

*--tasks* _N_
	Processes and threads. Default: 64.

*--tmp-size* _SIZE_
	Room in each of /tmp and /dev/shm. Default: 256M.

*--work-size* _SIZE_
	Growth of the work directory, a kept home and a linked worktree's git
	directory. Default: 256M.

*--requests* _N_
	Each grant's budget of requests. See *--allow*. This and *--bytes* refill
	only with a period, as in 600/h.

*--bytes* _SIZE_
	Each grant's budget of bytes. See *--allow*.

## Walls and grants

*--level* _NAME_
	Use this level of the policy. With *--agent*, it must be at least as tight
	as the map's in every key. At rung 0 there is no isolation: only the
	timeout applies, and *--ro*, *--rw*, *--archive* and the other limits have
	no effect.

*--grant* _NAME_
	Add this grant of the policy.

*--allow* _HOST_
	Allow HTTPS to a host, written as in a grant's *allow*. These hosts share a
	budget of their own, of 60 requests and 20M.

*--ro* _PATH_
	Show a file or directory read-only, at its own path.

*--rw* _PATH_
	Show a file or directory writable, at its own path.

*--snapshot*
	Keep what each command changes in the work directory, as the level's
	*snapshot* does. See *CHANGES*.

*--why*
	Watch which files the command asks for, to give more *hints*. This slows it.
	Given to *session start*, it holds for every command of the session.

*--quiet*
	Print no warnings. Errors and hints are still printed.

# FETCH

The *fetch* tool gets a URL through the proxy, and follows redirects. With
*osabox fetch*, its options come after *--*.

*-X* _METHOD_
	The default is GET, or POST with *-d*.

*-H* '_Name_: _value_'
	Send this header. It may be repeated.

*-d* _DATA_
	Send this body. @_FILE_ reads it from a file, and @- from standard input.

*-o* _FILE_
	Write to _FILE_, and not to standard output.

*-i*
	Write the status line and the headers first.

*--json*
	Write one object, with *status*, *url*, *headers*, and *body* or *body_base64*.

It exits with 1 for a status of 400 or more, 2 for wrong usage, and 3 if it got
no whole answer.

# SESSIONS

In a session, /tmp, loopback and background processes last from one command to
the next, but *cd* and *export* do not. The timeout binds each command, and the
other limits the whole session. Jobs are not protected from each other.

*start* _NAME_ [_options_]
	Build the sandbox, with *run*'s options. It outlives the terminal. If the
	session is there already, this succeeds only if the plan is the same.

	*--idle* _TIME_ ends it after that long with no command, read or published
	traffic. The default is the level's *idle*, 30m.
	*--publish* [_HOST_PORT_:]_PORT_ is as *publish*.

*exec* _NAME_ [_options_] (*--* _COMMAND_... | *-c* _TEXT_)
	Run a command, as *run* does. It takes *--chdir*, *--env*, *--timeout* and
	*--result*, whose path may hold no symlink and should be out of the
	sandbox's reach. It returns when the command exits; what that started lives
	on. It is refused if the policy would no longer give the session its plan.

	With *--for-model* its hints are an agent's, which tell nothing of the host.

	With *--background* it prints the job's id and returns. That job has no
	timeout unless it is given one.

*jobs* _NAME_ [*--json*]
	List the jobs that run or have left output. With *--json*, each has *job*,
	*argv*, *started*, *background*, *running* (it has a process) and *result*,
	which is null until its command ends.

*output* _NAME_ _JOB_ [*--follow*]
	Print the last 1M of what a job in the background has printed, or the
	children that an *exec* left. With *--follow*, go on until it ends. If Osabox
	ended the job, or could not start it, the reason follows on standard error.

*kill* _NAME_ _JOB_
	End the job and all that it has started.

*publish* _NAME_ [_HOST_PORT_:]_PORT_
	Relay connections from the host's 127.0.0.1 to _PORT_ inside, and print the
	host's address. A _HOST_PORT_ of 0 picks a free one. With *--agent*, a grant
	must have both ports under *publish*.

*list* [*--json*]
	List your sessions. With *--json*, each is as in *osabox-socket*(7).

*stop* _NAME_
	End the session, and return when nothing of it is left.

A user may have 512 sessions, and a session 128 jobs and 32 published ports. It
keeps the last 64 jobs that have ended.

# CHANGES

A command's changes are recorded under *--snapshot* or the level's *snapshot*.
Its changes to files that the level's *hold* or *git* names are taken back when
it ends, and wait.

_RUN_ is a run's id, or at least its first 8 digits. The default is the last run
in the work directory that holds the current one; for *accept* and *--held*, the
last with a change that waits. A _PATH_ limits the command to
that file or directory. After *--*, every argument is a path.

*changes* [_RUN_] [_PATH_...]
	List what is *added*, *modified*, *deleted*, *not restorable* and *held*,
	relative to the work directory. *--held* lists only what waits.

	*--diff* prints a patch that *git apply* takes, also with *-R*. It has no
	directories, no mode but the executable bit, and nothing in _.git_. With
	*--held* it is of what waits, _.git_ included. On a terminal, control
	characters are escaped and binary files only named.

*undo* [_RUN_] [_PATH_...]
	Bring back the bytes, modes, symlinks and modification times from before
	the run. A path that has changed since is left alone and named as a
	*conflict*, unless *--force* is given. An undo is recorded as a run is, and
	can be undone by its id. Once one is complete, it counts as the last run. If
	one is cut short, repeat it.

*accept* [_RUN_] [_PATH_...]
	Put held changes in place. They may then run outside any sandbox, so read
	them first. Conflicts and *--force* are as for *undo*.

*history*
	List the recorded runs, the oldest first.

Each takes:

*--session* _NAME_
	Take all commands since that session last started, in place of the last run.
	A hook or an MCP server starts its session again after it has been idle, so
	except with *history*, *--all* adds the earlier sessions of that name.

*--workdir* _DIR_
	Act as if started in _DIR_.

*--json*
	*changes* prints *id* (null for a session), *session*, *workdir*, the lists
	*added*, *modified*, *deleted*, *skipped* (not restorable) and *held*, and
	*truncated*. *--diff* adds *diff* or *diff_base64*, of at most 32M.

	*undo* and *accept* print *id* (their own, or null if nothing was to be
	done), *of* (the run or session), *workdir*, what they did as *added*,
	*modified* and *deleted*, and *skipped*, *conflicts* and *truncated*.

	All three print *earlier*: whether *--all* would take more commands.

	*history* prints a list. Each run has *id*, *kind* (*run*, *undo* or
	*accept*), *time*, *argv*, *session*, *agent*, *of*, and the counts *added*,
	*modified*, *deleted* and *held*.

	A byte of a name that is not UTF-8 is shown as U+FFFD.

The exit status is 0, or 1 if a conflict is left, or 125 for an error.

# MCP

*osabox mcp* is a Model Context Protocol server on standard input and output,
for the revisions 2026-07-28, 2025-11-25 and 2025-06-18. It takes the options
of *session start*, and no tool's argument can change them. If the session
cannot be started, it exits with 125.

*--session* _NAME_
	Join this session if it is there with the same sandbox, and leave it
	running. A session that the server has started ends when the server does.

*--timeout* _TIME_
	End each command after this long. Commands are background jobs, so the
	level's timeout does not bind them.

The tools:

*exec_command* _cmd_ [_workdir_] [_tty_] [_yield_time_ms_] [_max_output_]
	Run _cmd_ with /bin/bash, or with /bin/sh in an image or on a host with no
	bash. The result has *output*, and *exit_code*, *hints*,
	*changes*, *held* and *id*. If the command still runs after _yield_time_ms_
	(default 10 s, at most 5 minutes), it has *job* in place of these five.
	Output over _max_output_ bytes (default 30000, at most 1000000) keeps its
	start and its end, with the cut marked.

*write_stdin* _job_ [_chars_] [_close_] [_kill_] [_yield_time_ms_] [_max_output_]
	Send the job input, end its input, or kill it. The result is as above, with
	the output that is new. With _chars_, the default wait is 1 s.

*read_file* _path_ [_offset_] [_max_output_]
	Give a text file as *content*, with *next_offset* if there is more. A binary
	file is refused.

*write_file* _path_ _content_
	Create or replace a file, and the directories that it needs.

*fetch* _url_ [_max_output_]
	Get a URL through the proxy. Listed only if a host is allowed.

*publish_port* _port_
	Publish a port that a grant's *publish* names, with or without *--agent*.
	The result has the host's *address* and its *host_port*, which is the same
	port if that is free. Listed only under such a grant.

*list_changes* [_id_], *undo_changes* [_id_] [_paths_]
	List or take back the changes of one command, or of all in the session.
	The result has the lists *added*, *modified*, *deleted* and *skipped*, and
	*truncated*, as under *CHANGES*. A listing adds *held*, and an undo *conflicts*.
	Listed only under *snapshot*. No tool forces an undo or accepts a held file.
	A hidden file is left alone, and listed in *skipped*.
	In all lists of changes, *.git/...* stands for git's own files.

Once the session has met a source, results of commands, files and *fetch* have
*sources*, as under *RESULT*.

A failure, or an exit status other than 0, is a result with *isError*, *message*
and *hints*. Hints tell nothing of the host, with or without *--agent*. A call
that asks for progress gets it each second. Cancelling *exec_command* kills the
command, and cancelling *write_stdin* only ends the wait. When standard input
ends, calls get 3 s to finish.

If *$CLAUDECODE* or *$GEMINI_CLI* is set, as these agents do for their servers,
.claude or .gemini is made read-only, as under *HOOKS*. A session that is to be
joined then needs *--ro* for it.

If the session ends, for example when it is idle, the next call starts it again
and says so. The work directory stays, and earlier changes can still be undone.
If you add a file that is to be hidden, the sandbox is rebuilt before the next
command, which ends its jobs and empties /tmp.
After a change to the policy that alters the sandbox, restart the server.

A request that waits for a person is put to the client's user by elicitation, if
the client offers that. *osaboxctl approve* can answer it too, and no tool can.

# HOOKS

*osabox hook* is a *PreToolUse* hook for Claude Code, or a *BeforeTool* hook for
Gemini CLI. It reads one tool call on standard input, starts a session with the
options of *session start*, and replies with a command that runs the model's
text there, unchanged, with /bin/bash. It approves nothing, so the CLI still
asks you, but its allow and deny rules now see the rewritten command. *The CLI's
own file tools stay outside the sandbox.*

*--print-config*
	Print what to add to the CLI's settings.json for this hook, with the other
	options.

*--session* _NAME_
	Use this session. By default each conversation has its own, named after
	the CLI.

The work directory, and the start of the options' relative paths, is the project
in which the CLI was started: *$CLAUDE_PROJECT_DIR* or *$GEMINI_PROJECT_DIR*. A
command starts in the CLI's current directory, unless *--chdir* names another.

The hook makes the directory .claude or .gemini in the project and at the top of
its repository, and commands cannot write there. Settings in it could turn the
hook off.

At any failure, or after 20 s, the hook exits with 2, which blocks the command.
So it does if the rewritten command would pass Linux's limit of 128K.

# PATHS

The work directory must lie under the level's *workdirs*, if it has any. From
rung 1 up, these cannot be the work directory:

- your home directory, by *HOME* or by your account, and those above it;
- key directories such as ~/.ssh, ~/.gnupg and ~/.aws, and all below them;
- the system's, such as /usr, /usr/bin, /etc, /proc, /sys, /dev and /run;
- /tmp and /var/tmp themselves, which hold other programs' sockets.

Paths may be nested in any order, and the deepest decides. If one path is given
both ways, *--ro* wins. A key directory that lies below a shown path is hidden.
The host's /, /proc and /dev are never shown, and /sys only read-only.

A path that leads through a symlink is found inside under both names. But a
link is refused if it lies where a sandbox could have planted it: in the work
directory, in another writable path of this run, or in a directory under
*workdirs*. The same goes for the policy's path and, *workdirs* aside, for
*--result*. Osabox does not know what else earlier runs could write.

Every place where a policy is looked for, and all of Osabox's state and sockets,
are hidden wherever a shown path would bring them in. If such a place does not
exist and the command could create it, the run is refused. Places are known by
their paths: a hard link to one, or a second mount of it, is not recognised.

# EXPLAIN

*explain* shows each limit as this host would enforce it. It fails, with status
125, where *run* would be refused. With *--json* the fields are:

*level*, *rung*, *engine*, *image*, *grants*
	What was decided. The image is null if the level has none.

*policy*, *row*, *agent*, *trust*, *session*
	What decided it. The last three are null if they were not given.

*warnings*
	What *run* would warn of, such as a toolchain of yours that is not shown.

*sources*, *private_data*
	As in the result, with the marks that this run would make; and the *time* since
	which, and *by* what, the session has held private data, or null.

*source_effects*
	For each source its *name*, the *row* that it brings, the *level* that results
	(null if the two cannot be combined), and the grants that it *takes*.

*network*, *egress*
	"loopback", and "proxy" or "none"; at rung 0, "host" and "unrestricted".

*allow*, *egress_rules*
	The allowed hosts; and for each grant its *grant*, *allow*, *tunnel*, *tcp*,
	*methods*, *post*, *websocket*, *secrets*, *capabilities*, *requests* and
	*bytes*. *requests_refill_ms* and *bytes_refill_ms* are the periods of these
	two budgets, or null. *approve* is true if each request needs approval. Then
	*approver* is "gateway" or "person", and *approve_timeout_ms* bounds the wait.

*workdir*, *chdir*, *argv*
	Where and what would run. *workdir* is null with *--no-workdir*.

*writable*, *scratch*, *read_only*, *protected*, *hidden*
	Lists of paths inside. What is written to *scratch* is gone after the run.

*workspace*
	The level's *home*, *snapshot*, *snapshot_skip*, *snapshot_size* (in bytes,
	or null), *hide*, *hold* and *git*; and *git_common*, a git directory outside
	the work directory that can be written, or null.

*environment*
	A list of NAME=VALUE; null at rung 0, where it is the caller's.

*limits*
	*memory*, *tmp_size* and *work_size* in bytes, *cpus*, *tasks* and
	*timeout_ms*; null where there is no limit.

*via*
	"direct" or "helper".

*enforced_by*, *watched*
	As in the result; and the limits that Osabox watches, rather than the
	kernel. A watched limit can be passed for a moment.

*landlock*
	The Landlock ABI in use, or 0.

# RESULT

*--result* writes one JSON object. Here and in *explain*, fields and their lists
of values may grow: pass over what you do not know.

*id*
	The run's id, as in the audit log. In a session it is also the job's.

*outcome*
	*exited*, *signaled*, *timeout*, *memory*, *disk*, *cancelled* or *error*.

*exit_code*, *signal*
	Osabox's exit status, and the signal that ended the command, or null.

*level*, *rung*, *engine*, *image*, *policy*
	The sandbox and the path of the policy, or "built-in". Each is null if the
	run was refused before it was known, and *image* also if the level has none.
	The engine is *native*, *podman*, *gvisor* or *none*.

*wall_ms*, *cpu_ms*, *peak_memory*
	What the run used, in milliseconds and bytes.

*limits_hit*
	The policy keys of the limits that were reached.

*enforced_by*
	*cgroup2*, *cgroup1*, *rlimit* or *none*.

*egress*
	This run's *requests* and *bytes*, and *denied*: a list of *host*, *reason*
	(a sentence) and *kind* (a word), with each host and kind once, 32 at most.

*changes*
	Null without a snapshot. Otherwise the lists *added*, *modified*, *deleted*
	and *skipped* (changed, and not restorable), of paths relative to the work
	directory, and *truncated*: whether a list was cut at 1000, or a long job's
	earlier changes have records of their own.

*held*
	The paths whose changes were taken back, and wait for *osabox accept*.

*sources*
	The sources that the session had met when the command ended, the oldest first.
	Each has a *name*, the *time* at which it was met, and *by* what.

*hints*
	At most 8 reasons why something was denied. Each has a *kind*, a *subject*, a
	*message* and *policy*: the line that would allow it, or null. The kinds are
	noexec, read_only, protected, hidden, not_shown, program, syscall, socket,
	host, budget, egress and limit. If the command fails, or under *--why*, they
	are also on standard error. With *--agent*, no hint depends on which files
	the host has.

*message*
	What Osabox said about the ending, or an empty string.

# EXIT STATUS

The command's own, or else:

*124*
	The timeout was reached.

*125*
	Osabox refused the run, or failed.

*126*
	The command is not executable.

*127*
	The command was not found.

*128*+_N_
	Signal _N_ ended the command.

A command can exit with these too; the result tells them apart. Osabox's own
messages go to standard error and start with "osabox:".

# ENVIRONMENT

In a sandbox the command gets *PATH*=/usr/local/bin:/usr/bin:/bin, *HOME* (the
work directory), *LANG*=C.UTF-8, *USER* and *LOGNAME* ("sandbox"), and *TERM* if
a standard stream is a terminal. Then come the level's *keep_env*, its *env* and
*--env*, each replacing what came before. *keep_env* keeps no variable that
*--env* may not set. If it keeps the name of a locale that the host lacks,
*LC_ALL* becomes C.UTF-8. At rung 0 the command starts from the caller's whole
environment.

Osabox itself reads:

*OSABOX_POLICY*
	The absolute path of the policy.

*OSABOX_SOCKET*
	The helper's socket, which is also kept out of every sandbox's reach.

*HOME*, *XDG_CONFIG_HOME*, *XDG_STATE_HOME*, *XDG_DATA_HOME*
	Where its files are.

# FILES

$XDG_CONFIG_HOME/osabox/policy.ini, /etc/osabox/policy.ini
	Without *--policy* or *OSABOX_POLICY*, the first that exists is the policy;
	else the built-in one is. None is taken from the current directory.

$XDG_STATE_HOME/osabox/audit.jsonl
	One line for each run, request and call: see *osaboxctl*(8).

$XDG_STATE_HOME/osabox/sessions/_NAME_/
	A session's socket or, for a week after its end, the reason for that.

# EXAMPLES

Wrap an MCP server, with its own home and a key that it may read:

```
osabox run --no-workdir --timeout none --rw ~/.notes \\
    --env HOME="$HOME/.notes" --env NOTES_KEY --allow api.example.com \\
    --requests none --bytes none -- notes-mcp
```

Run a script in the current directory:

```
osabox run -- python3 script.py
```

Run an agent's command, and learn how it ended:

```
mkdir -p /tmp/work/1
osabox run --agent researcher --trust web --workdir /tmp/work/1 \\
	--result /tmp/1.json -c 'make test'
```

See what a command did, and take one file back:

```
osabox run --snapshot -c 'make format'
osabox changes --diff
osabox undo src/main.c
```

Use a tool that is installed outside /usr:

```
osabox run --ro /opt/node -- /opt/node/bin/node app.js
```

# SEE ALSO

*osabox-bwrap*(1), *osabox-policy*(5), *osabox-socket*(7), *osaboxctl*(8),
*osaboxd*(8), *osabox-proxy*(8)
