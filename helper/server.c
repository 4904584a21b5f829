/* Accepts calls and hands each to a worker. No user can occupy more than a share of either. */
#include <linux/keyctl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/socket.h"
#include "helper/internal.h"

#define WORKERS_MAX 64
#define WORKERS_PER_USER 8
#define WAITING_MAX 960 /* each holds a descriptor, of the usual 1024 */
#define WAITING_PER_USER 320
#define ACCEPT_RETRY_US 10000

struct server {
	const struct helper_options *options;
	struct sockets sockets;
	struct settings settings;
	struct call waiting[WAITING_MAX];  /* oldest first */
	struct ucred workers[WORKERS_MAX]; /* a worker's pid, with the ids of its peer */
	size_t waiting_count, worker_count;
	bool stopping;
};

static void
accept_call(struct server *server, const struct listener *listener)
{
	AUTO_CLOSE int connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
	struct ucred peer;
	size_t queued = 0;

	if (connection < 0 && errno != EAGAIN)
		usleep(ACCEPT_RETRY_US); /* the listener stays readable */
	if (connection < 0 || socket_peer(connection, &peer) < 0)
		return;
	for (size_t i = 0; i < server->waiting_count; i++)
		queued += server->waiting[i].peer.uid == peer.uid;
	if (queued >= WAITING_PER_USER || server->waiting_count == WAITING_MAX)
		sockets_refuse(connection, "too many connections are waiting for the helper. Open "
					   "fewer at once.");
	else
		server->waiting[server->waiting_count++] =
			(struct call){ listener, peer, fd_take(&connection) };
}

/* False if the call has to go on waiting. */
static bool
try_worker(struct server *server, const struct call *call)
{
	size_t busy = 0;
	pid_t pid;

	for (size_t i = 0; i < server->worker_count; i++)
		busy += server->workers[i].uid == call->peer.uid;
	if (busy >= WORKERS_PER_USER || server->worker_count == WORKERS_MAX)
		return false;
	settings_refresh(server->options, &server->settings);
	pid = fork();
	if (pid == 0)
		worker_run(call, server->options->group, &server->settings, server->sockets.slots);
	if (pid < 0)
		sockets_refuse(call->connection, "the helper cannot start a process. Try again.");
	else
		server->workers[server->worker_count++] =
			(struct ucred){ pid, call->peer.uid, call->peer.gid };
	close(call->connection);
	return true;
}

static void
start_workers(struct server *server)
{
	size_t kept = 0;

	for (size_t i = 0; i < server->waiting_count; i++)
		if (!try_worker(server, &server->waiting[i]))
			server->waiting[kept++] = server->waiting[i];
	server->waiting_count = kept;
}

static void
take_signals(struct server *server, int signals)
{
	struct signalfd_siginfo received;

	while (read(signals, &received, sizeof(received)) > 0)
		server->stopping |= received.ssi_signo != SIGCHLD && received.ssi_signo != SIGPIPE;
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
		for (size_t i = 0; i < server->worker_count; i++)
			if (server->workers[i].pid == pid)
				server->workers[i] = server->workers[--server->worker_count];
	if (server->stopping)
		sockets_close(&server->sockets);
}

/* A call that was accepted is served even after a signal to stop. */
static int
run(struct server *server, int signals)
{
	while (!server->stopping || server->waiting_count + server->worker_count > 0) {
		struct pollfd ready[1 + HELPER_SOCKETS_MAX] = { { signals, POLLIN, 0 } };
		const struct sockets *sockets = &server->sockets;

		for (size_t i = 0; i < sockets->count; i++)
			ready[1 + i] = (struct pollfd){ sockets->items[i].fd, POLLIN, 0 };
		if (poll(ready, 1 + sockets->count, -1) < 0 && errno != EINTR)
			return error_set(-errno, "cannot wait for connections: %m.");
		for (size_t i = 0; i < sockets->count; i++)
			if (ready[1 + i].revents)
				accept_call(server, &sockets->items[i]);
		if (ready[0].revents)
			take_signals(server, signals);
		start_workers(server);
	}
	return 0;
}

/* Sheds what the programs must not inherit from whoever started us. Returns a signalfd. */
static int
prepare_process(void)
{
	static const int handled[] = { SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM };
	sigset_t set;
	int fd;

	umask(0022);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	/* Whoever inherits a session keyring may use its keys, whatever the uid. */
	if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS &&
	    errno != EPERM)
		return error_set(-errno, "cannot leave root's keyring: %m.");
	/* The programs outlive their workers, and a container's init may reap nothing. */
	prctl(PR_SET_CHILD_SUBREAPER, 1L);
	sigemptyset(&set);
	FOR_EACH(number, handled)
		sigaddset(&set, *number);
	sigprocmask(SIG_SETMASK, &set, NULL);
	fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? error_set(-errno, "cannot wait for signals: %m.") : fd;
}

int
helper_serve(const struct helper_options *options)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int signals = -1;
	struct server *server = arena_alloc(&arena, sizeof(*server));
	int code;

	if (geteuid() != 0)
		return error_set(-EPERM, "osaboxd must run as root. Start it with sudo, or through "
					 "its systemd socket.");
	signals = prepare_process();
	TRY(signals);
	server->options = options;
	peer_prepare(options->group);
	settings_refresh(options, &server->settings);
	if (*server->settings.fault)
		say("every connection is refused until this is mended: %s", server->settings.fault);
	code = sockets_open(&arena, options->socket, options->policy, &server->sockets);
	if (code == 0)
		code = run(server, signals);
	sockets_close(&server->sockets);
	return code;
}
