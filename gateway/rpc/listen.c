/* `osabox serve`: a process for each connection, which comes from a socket or is stdio. */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"
#include "base/pump.h"
#include "base/socket.h"
#include "gateway/rpc/gateway.h"
#include "gateway/rpc/rpc.h"

#define ACCEPT_RETRY_US 10000
#define STOP_TIMEOUT_MS 5000

/* The processes that serve connections. One that has been reaped leaves a 0. */
struct servers {
	struct arena arena;
	pid_t *items;
	size_t count;
};

static int
open_listener(const char *path)
{
	mode_t mask;
	int fd;

	if (socket_is_stale(path))
		unlink(path);
	mask = umask(0177);
	fd = socket_listen(path);
	umask(mask);
	if (fd == -EADDRINUSE)
		return error_set(fd,
				 "%s is in use, or is no socket. Stop the other server, or choose "
				 "another path.",
				 path);
	if (fd < 0)
		return error_set(fd,
				 "cannot listen at %s: %m. Choose a short path in a directory that "
				 "you can write.",
				 path);
	return fd;
}

static void
turn_away(int connection, enum rpc_code code, const char *message)
{
	struct rpc_peer client = rpc_peer(connection, 0);

	rpc_queue(&client, "", rpc_error(NULL, code, message, NULL));
	rpc_flush(&client);
	buffer_free(&client.out);
}

/* The mode keeps others out too, but is not ours to guard once the socket is made. */
static void
serve_if_ours(const struct gateway *gateway, int connection)
{
	struct ucred caller;

	if (socket_peer(connection, &caller) == 0 && (caller.uid == geteuid() || caller.uid == 0))
		gateway_serve(gateway, connection);
	else
		turn_away(connection, RPC_NOT_ADMITTED,
			  "this server admits only the user who started it. Start your own, or "
			  "call the helper.");
}

/* Only the first process holds the client's streams, so no worker or sandbox can inherit them. */
static void
serve_without_streams(const struct gateway *gateway, int connection)
{
	if (fd_arrange((int[]){ -1, -1 }, NULL, 2) == 0)
		gateway_serve(gateway, connection);
	else
		turn_away(connection, RPC_INTERNAL, "the server cannot open /dev/null. Create it.");
}

static pid_t *
find_server(struct servers *servers, pid_t pid)
{
	FOR_EACH_IN(each, *servers)
		if (*each == pid)
			return each;
	return NULL;
}

static int
start_server(const struct gateway *gateway, int connection, struct servers *servers,
	     void (*serve)(const struct gateway *gateway, int connection))
{
	pid_t parent = getpid(), child = fork();
	sigset_t none;

	if (child < 0)
		return -errno;
	if (child > 0) {
		*(find_server(servers, 0) ?: ARENA_APPEND(&servers->arena, *servers)) = child;
		return 0;
	}
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	fd_close_others(&connection, 1);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
		serve(gateway, connection);
	_exit(EXIT_SUCCESS);
}

static void
accept_one(const struct gateway *gateway, int listener, struct servers *servers)
{
	AUTO_CLOSE int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (connection < 0 && errno != EAGAIN)
		usleep(ACCEPT_RETRY_US); /* the listener stays readable */
	if (connection >= 0 && start_server(gateway, connection, servers, serve_if_ours) < 0)
		turn_away(connection, RPC_INTERNAL,
			  "the server cannot start a process. Try again.");
}

/* Returns false for a signal to stop. */
static bool
take_signals(int signals, struct servers *servers)
{
	struct signalfd_siginfo received;
	bool going = true;

	while (read(signals, &received, sizeof(received)) > 0)
		going &= received.ssi_signo == SIGCHLD;
	for (pid_t pid, *place; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
		if ((place = find_server(servers, pid)))
			*place = 0;
	return going;
}

/*
 * A connection's process is in our session, in the kernel's sense, and a worker leads its own. A
 * kept sandbox's process, which comes to us too and is to outlive us, does neither.
 */
static bool
has_workers(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children children;

	if (program_list_children(&arena, "thread-self", &children) < 0)
		return waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0;
	FOR_EACH_IN(child, children)
		if (getsid(*child) == *child || getsid(*child) == getsid(0))
			return true;
	return false;
}

/* Their workers then come to us. In a container, our end would kill them before they log. */
static void
stop_servers(int signals, struct servers *servers)
{
	uint64_t deadline = clock_deadline(STOP_TIMEOUT_MS);

	FOR_EACH_IN(pid, *servers)
		if (*pid > 0)
			kill(*pid, SIGKILL);
	while (take_signals(signals, servers) && has_workers() &&
	       poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, clock_timeout(deadline)) > 0)
		;
}

/* Returns a descriptor for take_signals(). */
static int
become_parent(void)
{
	static const int handled[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
	sigset_t set;
	int signals;

	sigemptyset(&set);
	signal(SIGCHLD, SIG_DFL);
	FOR_EACH(number, handled) {
		struct sigaction action;

		/* One that our caller ignores, as nohup does, stays ignored. */
		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&set, *number);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
	signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0)
		return error_set(-errno, "cannot wait for signals: %m.");
	/* What a killed worker leaves comes to us, and a container's init may reap nothing. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	return signals;
}

int
gateway_listen(const struct gateway *gateway)
{
	AUTO_CLOSE int signals = become_parent();
	AUTO_CLOSE int listener = -1;
	struct servers servers = { 0 };

	TRY(signals);
	listener = open_listener(gateway->socket);
	TRY(listener);
	while (take_signals(signals, &servers)) {
		struct pollfd waits[] = { { signals, POLLIN, 0 }, { listener, POLLIN, 0 } };

		if (poll(waits, COUNT_OF(waits), -1) > 0 && waits[1].revents)
			accept_one(gateway, listener, &servers);
	}
	unlink(gateway->socket);
	fd_close(&listener);
	stop_servers(signals, &servers);
	arena_free(&servers.arena);
	return 0;
}

/*
 * The standard streams may be files, and are shared with our caller, so they must stay blocking.
 * Two threads therefore copy between them and the connection's socket. Nothing can interrupt a
 * thread that waits in a stream, so both last, with their descriptors, until this process exits.
 */
struct copier {
	struct pump pump;
	int ended; /* becomes readable */
};

static void
copier_done(struct pump *pump)
{
	eventfd_write(((struct copier *)pump)->ended, 1);
}

static int
copier_start(struct copier *copier, int from, int to)
{
	copier->pump = (struct pump){ .from = from,
				      .to = to,
				      .stop = -1,
				      .done = copier_done,
				      .lock = PTHREAD_MUTEX_INITIALIZER };
	copier->ended = eventfd(0, EFD_CLOEXEC);
	return copier->ended < 0 ? -errno : pump_start(&copier->pump);
}

/* Until the last reply is written, its reader has gone, or a signal says to stop. */
static int
copy_streams(const struct gateway *gateway, int connection, int signals, struct servers *servers)
{
	static struct copier in, out;
	uint64_t deadline = CLOCK_NEVER;
	int status = copier_start(&in, STDIN_FILENO, connection);

	if (status == 0)
		status = copier_start(&out, connection, STDOUT_FILENO);
	if (status < 0)
		return error_set(status, "cannot start a thread: %m. Raise the limit on tasks.");
	while (take_signals(signals, servers)) {
		struct pollfd waits[] = { { in.ended, POLLIN, 0 },
					  { out.ended, POLLIN, 0 },
					  { STDOUT_FILENO, 0, 0 },
					  { signals, POLLIN, 0 } };

		if (poll(waits, COUNT_OF(waits), clock_timeout(deadline)) == 0 || waits[2].revents)
			break;
		if (waits[1].revents) {
			status = out.pump.error;
			break;
		}
		if (waits[0].revents) {
			fd_close(&in.ended);
			shutdown(connection, SHUT_WR);
			if (gateway->ends_with_input)
				deadline = clock_deadline(STOP_TIMEOUT_MS);
		}
	}
	if (status == 0 || status == -EPIPE || status == -ECONNRESET)
		return 0;
	return error_set(status, "cannot write to standard output: %m. Send it elsewhere.");
}

int
gateway_serve_stdio(struct gateway *gateway)
{
	AUTO_CLOSE int signals = become_parent();
	struct servers servers = { 0 };
	struct stat input;
	int ours, theirs, status;

	TRY(signals);
	/* Behind ssh or kubectl, the end of input may be the only sign that the client has gone. */
	gateway->ends_with_input = fstat(STDIN_FILENO, &input) < 0 || !S_ISREG(input.st_mode);
	if (channel_pair(&ours, &theirs) < 0)
		return error_set(-errno, "cannot make a socket: %m. Raise the limit on files.");
	status = start_server(gateway, theirs, &servers, serve_without_streams);
	close(theirs);
	if (status < 0)
		return error_set(status, "cannot start a process: %m. Raise the limit on tasks.");
	signal(SIGPIPE, SIG_IGN);
	status = copy_streams(gateway, ours, signals, &servers);
	stop_servers(signals, &servers);
	arena_free(&servers.arena);
	return status;
}
