osabox-proxy(8)

# NAME

osabox-proxy - a sandbox's only way out, which holds its secrets

# SYNOPSIS

*osabox-proxy* [*--make-authority* | *--system*]

# DESCRIPTION

*osabox*(1) starts one *osabox-proxy* for a run that has egress, outside the
sandbox, and ends it with the run. It is not started by hand. What it lets
through is set in *osabox-policy*(5). With *--make-authority* it only makes the
certificate authority that sandboxes trust.

Inside the sandbox it answers on the port in *HTTPS_PROXY* and on
_/run/osabox/proxy.sock_, where it takes a CONNECT or a request for a whole
https:// URL, and on each granted port of each allowed name.

It is also the sandbox's name server, on UDP port 53 of 127.0.0.1. An allowed
name gets a loopback address, and nobody outside is asked. Any other name is
denied, and logged with the method *DNS*. A port from 1024 up is opened when its
name is first looked up. If a server inside has it on every address by then,
that is logged with the reason *port*.

It ends TLS itself and speaks HTTP/1.1. Each request is judged, charged to the
session's budget, approved if its grant asks for that, written out anew and
logged. The CONNECT, the SNI and *Host* must name the same host. A name is
looked up once, after it has passed, and only public addresses, or the one that
*resolve* pins, are dialled. Nothing is sent before the origin has proved its
name. Bodies stream both ways. The heads, bodies and trailers of both directions
count as bytes.

A client that shuts its socket for writing still gets its response. One that
closes it, or sends TLS's close_notify, has given up. In a response's head,
spaces before a colon and a repeat of the same *Content-Length* are removed.

Headers that could make an origin serve another host or path (*Forwarded*,
*X-Forwarded-Host*, *X-Original-URL*, *X-Rewrite-URL*) are dropped. Under a grant
with *methods*, a request with *X-HTTP-Method-Override* or the like is refused.

A *tunnel* host passes through unopened once the SNI of its first ClientHello
matches. Such a connection is one request, and is logged when it ends. gRPC works
only this way.

Under a grant with *websocket*, a GET may upgrade to WebSocket, without
extensions. That is one request too, and all its frames count as bytes. From a
secret's hosts, each message is searched for the value, and a frame that is
masked, compressed or out of place ends the connection.

A *tcp* host passes through unopened at once, by its name or after a CONNECT. It
is counted as a tunnel is, and logged with the method *TCP*. A refusal or a
failure is a reset.

With *[proxy] upstream*, each connection is a CONNECT to that proxy: for the
pinned address if there is one, else for the name. The upstream proxy then looks
the name up, so it is that proxy which must keep it from private addresses.

# SECRETS

A placeholder becomes its value only in the secret's headers, and only towards
the secret's hosts. Anywhere else in the head it stays as it is, and the log
names the secret under *misused*. If that left a request without its key, the
run's message says so, once.

Responses from those hosts are searched for the value, and one that is encoded
or partial is refused. So requests to them accept no compression and lose
*Range* and *If-Range*, and their *Accept-Ranges* becomes *none*. A client that
sends *If-Range* or *Range: bytes=0-* gets the whole. With any other *Range*, a
GET is refused if the origin answers 2xx, and other methods but HEAD at once.

# THE SYSTEM'S PROXY

A run with a *store = system* secret is served by *osabox-proxy --system*.
_osabox-proxy.socket_ starts one for each connection, as the user *osabox*, with
the connection (*SOCK_STREAM*) as descriptor 3. *osabox*(1) calls it before
the sandbox is built, and believes only a socket on which root or *osabox*
listens.

It takes the agent, the trust, the session and the sandbox's sockets from the
caller, and the caller's uid from the kernel. All else comes from
_/etc/osabox/policy.ini_, which it reads for each run. It serves only a row that
has secrets, all of them the system's and all with the caller in their *users*.
Budgets belong to that uid. A *ca_file* must be readable by *osabox*, and lie
outside home directories.

It logs a *release* line, with the *uid*, the names and the *secrets*, before
it serves. Runs that it refuses go to the journal, so that nobody can push lines
out of the log by being refused.

A user can have 128 such runs at once. The proxy hangs up on a caller that takes
5 s to greet it or 2 min to send the sockets, or that leaves it no room for an
event for 30 s.

# ANSWERS

The proxy's own answers are one line of text that starts with *osabox:*. Clients
hide the body of a refused CONNECT, so a refusal is told inside TLS. The log
gives one of these as the *reason*:

*400*, *414*, *431*
	*malformed*: the request can be read in more than one way, has a method
	that is not known, or is past a limit below.

*403*
	*host*, *path*, *method*: no grant permits it. *scheme*: it is not HTTPS.
	*sni*, *mismatch*: its names disagree. *address*: the name leads to no
	public address. *upgrade*: it needs *websocket* or *tunnel*. *range*: it asks a secret's
	host for a part. *approve*: it was not approved. *source*: the session has
	met a source that takes its grant or calls for an approval that it cannot get, or
	the session's marks cannot be kept.

*429*
	*requests*, *bytes*: the budget has run out. If it refills, *Retry-After*
	says when. Unless that is within 60 s, the answer has *X-Should-Retry: false*.

*502*, *504*
	*lookup*, *connect*, *upstream*, *tls*, *timeout*: the origin was not
	reached, or not verified. *malformed*, *truncated*, *encoding*, *size*: its
	response cannot be passed on.

*503*
	*connections*: too many are open. *log*: the audit log cannot be written.

A response that has begun is cut off instead, in a way that the client can tell
from its end. That includes a body of no stated length whose origin closes
without ending TLS. Only a client that speaks HTTP/1.0 without TLS on the unix
socket cannot be told. A tunnel that is cut, or that one side resets, ends in a
reset, after the bytes that were charged. The reasons *client* and *ended* mean
that the client or the run went first, and *placeholder* that nothing was amiss
but a misused one.

# LIMITS

- 64 KiB and 256 fields for a head, and again for trailers; 16 KiB for a URL.
- 512 connections from the sandbox at once.
- 1000 denials in a period of 10 minutes. Then a line with the reason *denials*
  is logged, and nothing new is served until the period ends. The log keeps 512
  bytes of a refused path and of a message.
- 250 denied lookups in such a period. Further ones fail, and are not recorded.
- 60 s for a request's head, counted from the end of the request before.
- None but the run's timeout on silence in a transfer or a tunnel. TCP keepalive
  starts after 60 s, and gives up on a peer that is gone.
- 10 s for a peer to take more of what was sent to it before a reset.
- 30 s each for a lookup, a TLS handshake and the upstream proxy's
  answer; 10 s for each of the first 8 addresses of a name, with IPv6 and IPv4
  taking turns.
- The grant's *approve_timeout* for an approval, and before that 1 s for the start
  of the body.

# CONFINEMENT

The proxy holds only its run's secrets, and never the vault's key. It cannot be
traced and leaves no core dump. Before it serves, it gives up new privileges and
root's capabilities but *CAP_DAC_OVERRIDE*. Landlock, where the kernel has it,
lets it read only libraries, the resolver's settings, the system's roots and
each *ca_file*, and read and write only the state directory (for the
system's proxy, only the log's). A run with secrets of your own
is refused if the vault's key lies there. A seccomp allowlist lets it start no
program and open no io_uring or unix socket, so names are looked up in _/etc/hosts_ and DNS,
and not through *nscd*(8) or the like.

# FILES

_$XDG_STATE_HOME/osabox/audit.jsonl_
	A *request* line for each request, allowed or not.

_$XDG_STATE_HOME/osabox/authority/_
	The authority's certificate and key. A run with egress replaces one that is
	damaged or out of date.

_/run/osabox/osabox.sock.proxy_
	The system's proxy. With *OSABOX_SOCKET*, that path and _.proxy_.

_/var/lib/osabox/proxy/_
	Its authority and budgets.

_/var/log/osabox/audit.jsonl_
	Its log.

# SEE ALSO

*osabox*(1), *osabox-policy*(5), *osaboxctl*(8)
