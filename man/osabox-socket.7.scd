osabox-socket(7)

# NAME

osabox-socket - the socket through which an agent gateway runs commands

# DESCRIPTION

Connect to a unix stream socket: the helper's, _/run/osabox/osabox.sock_ (see
*osaboxd*(8)), or the one given to *osabox serve*. Clients take its path from
*$OSABOX_SOCKET* if that is set. Calls run under the server's policy, which is read
afresh for each. The helper runs commands as the user who connected. *osabox
serve* runs them as the user who started it, and admits only that user and root.

Both sides speak JSON-RPC 2.0 in UTF-8, one message a line. Many calls may be
in flight, and replies come in any order. An *id* is a string or a whole number,
and must differ from those still in flight. Batches are refused. A message
without an *id* gets no reply, and only *cancel* may be sent so.

Closing the connection ends its runs, but no session. Shutting down only the sending side does
not: questions are refused, the replies still come, and then the server closes.

Bytes that are not UTF-8 travel in base64, in a field whose name ends in
*\_base64* and that takes the place of the plain one, as *stdout_base64* does of
*stdout*. So does a field of more than 1 MiB that holds so many control bytes
that JSON's escapes would more than double it.

An unknown parameter is an error. Fields of results, and their lists of values,
may grow.

```
$ osabox serve --socket s &
$ mkdir /tmp/w
$ echo '{"jsonrpc":"2.0","id":1,"method":"run","params":{"agent":"steward",' \\
	'"trust":"host","command":"echo hi","workdir":"/tmp/w"}}' |
	socat -t 60 - UNIX-CONNECT:s
{"jsonrpc":"2.0","id":1,"result":{"outcome":"exited",...,"stdout":"hi\\n",...}}
```

# STANDARD INPUT AND OUTPUT

*osabox serve --stdio* serves one connection with no socket, so that *ssh* or
*kubectl exec -i* can carry it. Standard output has only the protocol, and no
sandbox inherits either stream. Keep a file or FIFO that serves as one out of
every sandbox's sight: whoever writes the input chooses the level.

The end of the input closes the connection. Its runs are cancelled, and the
server exits once their replies are written, or after 5 s. So keep a pipe open
until you have your replies. Only a regular file is different: its calls all
start at once, and run to their ends. The connection also closes when the reader
of the output has gone.

# METHODS

## run

Only *agent* and *trust* choose the level. No parameter widens it.

*agent*, *trust*, *workdir*
	Required strings, as in *osabox*(1). Paths are absolute.

*argv* or *command*
	A list of strings, or text for /bin/sh. Exactly one is required.

*session*, *archive*
	As in *osabox*(1).

*snapshot*
	If true, the changes are recorded even if the level has no *snapshot*.

*why*
	If true, the command is watched for more *hints*, as under *--why*.
	*session.exec* takes it too, and *session.start* for all of its commands.

*chdir*
	The directory in which the command starts, as a path inside the sandbox. A
	relative one begins at *workdir*.

*stdin* or *stdin_base64*
	What the command reads. The default is nothing.

*env*
	An object of variables to set.

*timeout_ms*
	At most the level's *timeout*.

*max_output*
	How many bytes of stdout, and of stderr, to keep: 1 MiB by default, 64 MiB at
	most. The command runs on, and the rest is dropped.

*keep_tail*
	A number of bytes, 64 MiB at most. If stdout passes *max_output*, the result
	also has that many of its last bytes, as *stdout_tail* or
	*stdout_tail_base64*; likewise *stderr_tail*. A tail may overlap what was
	kept of the start. Neither is cut within a character of UTF-8 text.

*stream*
	If true, output comes as *output* notifications and not in the result, with
	no cap unless *max_output* is given. While you do not read, the command waits
	to write, and its timeout counts on.

The result has the fields of *--result* in *osabox*(1), *warnings* as in *explain*,
*stdout*, *stderr* and *truncated*, which says whether either was cut. Its *id* is not the call's:
Osabox gives it to the command, and the audit log has it too. Osabox's messages about
limits and denials are added to stderr. A command that fails, meets a limit or
is not found gives a result; a run that never started gives an error.

## fetch

*agent*, *trust*, *url* and optionally *session*. It makes a GET request through
the proxy, under the agent's grants, and follows redirects. The result has
*status*, *headers* (an object), *body* or *body_base64*, and the final *url*. A
denial is a result too, with status 403 or 429 and the reason as its body.

## explain

*agent* and *trust*, and optionally *workdir*, *session*, *archive*, *env*,
*timeout_ms*, and *argv* or *command*. The result is that of
*osabox explain --json*. With no *workdir*, it shows a sandbox that has none.

## changes, undo, accept

They do what the commands of these names do, and their results are those of
*--json*: see *CHANGES* in *osabox*(1). Each list is cut at 10,000 paths. They
reach only commands that were run for an *agent*, and cannot be cancelled. A
conflict is no error: look at *conflicts*. A path that the command's level hides
is left alone, even with *force*, and is in no patch. It is listed in *skipped*,
or in *held* if it waits.

What *accept* puts in place may run outside any sandbox. Call it only for a
person, never at a model's word.

*run*, *session*
	The *id* in a command's result, or a session's name. One is required.

*workdir*
	Where to look first.

*paths*
	A list that limits the call. Each is absolute, or relative to the work
	directory.

*force*
	For *undo* and *accept*: if true, also overwrite what has changed since.

*diff*, *held*
	For *changes*: if *diff* is true, the result has a patch of at most 32 MiB as
	*diff* or *diff_base64*. If *held* is true too, the patch is of what waits.

## cancel

*id*: that of a call in flight. The result is *cancelled*: true, or false if
there is none. A cancelled *run* or *session.exec* still gets its result, with
*outcome* "cancelled". A cancelled *job.read* returns at once.

# SESSIONS

A session keeps one sandbox from command to command: see *osabox*(1). It outlives
the connection and the server. It stays in the server's cgroup, so a systemd
service that runs *osabox serve* needs *KillMode=process* for that. Every method here but *session.list* requires
*session*, its name. A method with no other result gives {}.

A socket reaches only the sessions that it could have started: those of an
*agent*, under the same policy file, whose sandbox is the one that this socket
would build. So it neither lists nor touches one that a person started without
*--agent*, and the helper's socket none under a user's own policy. On the command
line, the user reaches them all. No session may have the socket in a directory
that it can see.

Each of these calls reads the policy first, and so fails while that is broken.

## session.start

*agent*, *trust* and *workdir*, and optionally *archive*, *snapshot* and *env*, as for *run*.
*env* holds for every command. *idle_ms* is at most the level's *idle*. If the
session is there already, the call succeeds if the plan is the same, and is
refused if not.

The result is that of *explain*, and *id*, *started* (a time), *idle_ms*, *jobs*
(how many are running), *published* (a list of *port* and *host_port*),
*publish* (the ports and ranges that its grants name) and *no_cgroup* (why it has none, or null).

## session.exec

*argv* or *command*, and optionally *chdir*, *env*, *timeout_ms*, *stdin* or
*stdin_base64*, *max_output*, *keep_tail* and *stream*. These, the result and
what comes from the server are as for *run*. It returns when the command exits.
A child that still holds the streams lives on, and what it then prints is read
with *job.read*, for which the result's *id* is the *job*.

*background*
	If true, the result is *job*, a string, and comes as soon as the command has
	started. The job has no timeout but *timeout_ms*. Its input comes from
	*job.write*, and its stdout and stderr go together to *job.read*, so *stdin*,
	*max_output*, *keep_tail* and *stream* are errors.

*tty*
	If true, the job has a terminal, of 24 rows and 80 columns, and *TERM* is
	"xterm" unless *env* sets it. It needs *background*.

A session's commands share one proxy, which cannot tell them apart. Its
questions go to the newest *session.exec* that is in flight, and are refused if
there is none.

## job.read

*job*, and optionally *after*, an offset in bytes into all that the job has
printed, and *wait_ms*, for how long to wait if there is nothing past *after* and
the command has not ended. Both are 0 by default. Reading takes nothing away.
The result has:

*data* or *data_base64*
	All that is kept past *after*. The session keeps a job's last 1 MiB, and the
	last 64 jobs that have ended.

*next*
	The *after* of the next read.

*dropped*
	How many bytes between *after* and *data* are no longer kept.

*result*
	Null while the command runs, and then the fields of *--result*.

*open*
	Whether more may come, from the command or from a child that outlives it.

## job.write

*job*, and *data* or *data_base64*, or *close*, or both. At most 1 MiB may wait
for the job to read it; a write past that is refused whole. If *close* is true,
the input ends after the data. On a terminal, that types Ctrl-D. Calls that are
in flight together run in any order, so wait for one write's reply before the
next.

## job.resize

*job*, *rows* and *columns*, each from 1 to 65535. The job must have a terminal.

## job.kill

*job*. It ends the command and all that it has started, with *outcome*
"cancelled"; *job.read* tells when. With *signal*, a number or a name such as
"TERM" or "SIGTERM", it only sends that to the command's process group.

## file.read

*path*, and optionally *offset* and *length*, in bytes. The result has *data* or
*data_base64*, and *eof*, which says whether the file ends there. *length* is
32 MiB at most. Without it the rest of the file is read, and more than 32 MiB is
an error.

Both file methods run a small program in the sandbox, which is logged and
limited as any command is, and reaches nothing that a command cannot. A relative
*path* begins at the work directory. It must lead to a regular file.

## file.write

*path*, *data* or *data_base64*, and optionally *mode*, a number from 0 to 511
(octal 777). It makes missing directories, and replaces the file's content in
place. The call must fit a line of 16 MiB, which 11 MiB in base64 does. The
result has *id*, *held* and *message*, as a command's does, since the file may
have been held.

## session.publish

*port*, on which a server in the sandbox listens, and optionally *host_port*. If
that is 0 or not given, a free one is chosen. The result is *host_port*, on the
host's 127.0.0.1. A grant's *publish* must list *port*, and a *host_port* other
than 0.

## session.list

No parameters. The result is *sessions*: for each, what *session.start* gives.

## session.stop

It ends the session and its jobs, and returns once nothing of them is left.

# FROM THE SERVER

In each, the parameter *id* is that of your *run*, *session.exec* or
*fetch*.

*output* (a notification)
	*id*, *stream* ("stdout" or "stderr"), and *data* or *data_base64*. For a
	*stream* run, in order, and all before its result.

*egress* (a notification)
	*id*, and the fields of a request's line in the audit log: *method*, *host*,
	*path*, *status*, *bytes*, *verdict*, *reason* and more. For a *stream* run.
	*advice* is there if the host got a secret's placeholder where the key is not
	put: it says where to send it.

*approve* (a request)
	*id*, *agent*, *trust*, *session*, *grant*, *method*, *host*, *port*, *path*
	and *url*: a request under a grant with *approve = yes*, before anything is
	sent. Answer with the result {"allow": true}, or {"allow": false, "reason":
	TEXT}. Any other answer, or none within the grant's *approve_timeout* (30 s), is
	a refusal. *body*, *body_length* and *body_truncated* are a preview, as under
	*approvals* in *osaboxctl*(8). *reason* is null, unless a source is why it asks.
	A grant with *approve = person* does not ask here.

*call* (a request)
	*id*, *agent*, *trust*, *session*, *grant*, *name* and *arguments*: the
	command ran *call* _NAME_ _JSON_, and its grant lists that capability. The name is
	in lower case. Answer within 30 s, with any JSON of at most 60,000 bytes as
	the result, or with an error, whose *message* the command sees. The arguments
	are the agent's: check them as you would any input.

# THE SPARE SANDBOX

If no new *run* comes within 3 ms of a reply, the server builds a sandbox ahead
for that connection, like that of its last run but for the work directory. Only the
native engine has spares, and a connection has at most one.

A spare changes only how soon a run starts. Nothing has run in it, and it serves
one run. The policy is read anew for that run, and the spare is used only if it
is what the run would have got; otherwise it is discarded and another is built.
The work directory is attached when the run comes. A run whose command,
environment and paths exceed 32 KiB gets no spare.

While a spare waits, its processes and its cgroup are visible on the host, and
through the helper it holds one of the user's *connections*. It is dismissed
after 60 s, or when the connection closes.

# ERRORS

An error has a *code*, and a *message* with the cause and the remedy. It harms
no other call. Its *id* is null if the message's could not be read.

*-32700*
	The line is not JSON; or it was left half sent, for 10 s or at the end. Half
	a surrogate pair, a repeated key and an integer past 2^63 count as not JSON.

*-32600*
	It is no JSON-RPC 2.0 request, or its *id* is in flight.

*-32601*
	There is no such method.

*-32602*
	A parameter is missing, unknown or of the wrong type.

*-32603*
	The server failed; for one, the process that served the call was killed.

*-32001*
	The server does not admit you, and closes the connection. If a write fails,
	read this line all the same. The helper gives it also while its policy is
	broken.

*-32002*
	The line is longer than 16 MiB. The rest of it is passed over.

*-32003*
	The policy is broken. The message has the file and line.

*-32004*
	The call was refused, or its sandbox could not be built. For *run*, *fetch* and
	a *session.exec* in the foreground, *data* is the result. In a session, other
	causes are an unknown job, a port in use and a session out of this socket's
	reach. For *changes*, *undo* and *accept*, one is a run that is not recorded.

*-32005*
	256 calls are in flight on this connection already.

*-32006*
	*fetch* got no whole answer, or one of more than 32 MiB.

*-32007*
	There is no such session. If it has ended, the message says why.

*-32008*
	The file could not be read or written. The message says why.

# SEE ALSO

*osabox*(1), *osabox-policy*(5), *osaboxd*(8), *osabox-proxy*(8)
