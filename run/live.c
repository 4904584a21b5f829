#include "run/live.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/program.h"
#include "launcher/watch/processes.h"
#include "plan/ports.h"

#define ANSWER_TIMEOUT_MS 1000
#define ASKED_AT_ONCE 256
#define KILL_TIMEOUT_MS 10000
#define WAKE_AFTER_MS 300
#define RETRY_MS 10
#define DUMP_PART_MAX (32 << 10) /* the most that the kernel sends at once */

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_USER_TIME = 14,
	STAT_REAPED_SYSTEM_TIME = 17,
	STAT_THREADS = 20,
	STAT_RESIDENT = 24,
};

/* Asks a sock_diag socket for a list. Each read makes the kernel write the next part at once. */
static int
dump_sockets(int diag, const void *request, size_t size,
	     void (*take)(const struct nlmsghdr *entry, void *context), void *context,
	     uint64_t deadline)
{
	_Alignas(struct nlmsghdr) char bytes[DUMP_PART_MAX];
	struct nlmsghdr *message = mnl_nlmsg_put_header(bytes);

	message->nlmsg_type = SOCK_DIAG_BY_FAMILY;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	memcpy(mnl_nlmsg_put_extra_header(message, size), request, size);
	if (send(diag, message, message->nlmsg_len, MSG_DONTWAIT) < 0)
		return -errno;
	while (clock_now_ms() < deadline) {
		int left = (int)recv(diag, bytes, sizeof(bytes), MSG_DONTWAIT);

		if (left < 0)
			return -errno;
		for (message = (void *)bytes; mnl_nlmsg_ok(message, left);
		     message = mnl_nlmsg_next(message, &left)) {
			if (message->nlmsg_len > (size_t)left ||
			    message->nlmsg_len < mnl_nlmsg_size(sizeof(int)))
				return -EBADMSG;
			/* NLMSG_DONE holds an errno as NLMSG_ERROR does. mnl_cb_run() drops it. */
			if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return *(int *)mnl_nlmsg_get_payload(message);
			take(message, context);
		}
	}
	return -ETIMEDOUT;
}

/* Anybody can listen under any name. This only finds whom to call. */
static void
take_name(const struct nlmsghdr *entry, void *context)
{
	static const char prefix[] = "\0" REGISTRY_RUN;
	const struct unix_diag_msg *listener = mnl_nlmsg_get_payload(entry);
	const struct nlattr *name = mnl_nlmsg_get_payload_offset(entry, sizeof(*listener));
	const char *text = mnl_attr_get_payload(name);
	struct live_runs *runs = context;
	struct live_run run = { 0 };

	if (listener->udiag_type != SOCK_STREAM ||
	    !mnl_attr_ok(name, (int)(mnl_nlmsg_get_payload_len(entry) - sizeof(*listener))) ||
	    mnl_attr_get_type(name) != UNIX_DIAG_NAME ||
	    mnl_attr_get_payload_len(name) != sizeof(prefix) - 1 + RESULT_ID_LENGTH ||
	    memcmp(text, prefix, sizeof(prefix) - 1) != 0)
		return;
	memcpy(run.id, text + sizeof(prefix) - 1, RESULT_ID_LENGTH);
	if (strspn(run.id, "0123456789abcdef") == RESULT_ID_LENGTH)
		*ARENA_APPEND(&runs->arena, *runs) = run;
}

static bool
is_visible(struct live_run *run)
{
	AUTO_CLOSE int fd = registry_call(run->id, REGISTRY_DESCRIBE);

	if (fd < 0 && fd != -ECONNREFUSED)
		say("left out run %s, which takes no calls: %s.", run->id, strerror(-fd));
	return fd >= 0 && socket_peer(fd, &run->supervisor) == 0 &&
	       (geteuid() == 0 || run->supervisor.uid == geteuid());
}

int
live_find(const char *prefix, struct live_runs *runs)
{
	const struct unix_diag_req request = { AF_UNIX, .udiag_states = 1 << TCP_LISTEN,
					       .udiag_show = UDIAG_SHOW_NAME };
	AUTO_CLOSE int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	int status = diag < 0 ? -errno
			      : dump_sockets(diag, &request, sizeof(request), take_name, runs,
					     CLOCK_NEVER);
	size_t kept = 0;

	if (status < 0)
		return error_set(status,
				 "cannot list the sockets of live runs: %m. Run this outside any "
				 "sandbox, on a kernel with unix_diag (`modprobe unix_diag`).");
	FOR_EACH_IN(run, *runs)
		if (starts_with(run->id, prefix) && is_visible(run))
			runs->items[kept++] = *run;
	runs->count = kept;
	return 0;
}

/* -ECONNREFUSED if the run has ended, even if another user has its name now. */
static int
call(const struct live_run *run, enum registry_request request)
{
	AUTO_CLOSE int fd = registry_call(run->id, request);
	struct ucred peer;

	TRY(fd);
	TRY(socket_peer(fd, &peer));
	return peer.uid == run->supervisor.uid ? fd_take(&fd) : -ECONNREFUSED;
}

struct ports {
	bool has_proxy, listens[UINT16_MAX + 1];
};

static bool
is_proxys(in_addr_t address, uint16_t port)
{
	if (address == inet_addr(PLAN_PROXY_ADDRESS))
		return port == PLAN_PROXY_PORT || port == PLAN_HTTPS_PORT;
	return (ntohl(address) & IN_CLASSC_NET) == PLAN_PORTS_NETWORK;
}

static void
take_port(const struct nlmsghdr *entry, void *context)
{
	const struct inet_diag_msg *listener = mnl_nlmsg_get_payload(entry);
	struct ports *ports = context;
	uint16_t port;

	if (mnl_nlmsg_get_payload_len(entry) < sizeof(*listener))
		return;
	port = ntohs(listener->id.idiag_sport);
	if (!ports->has_proxy || listener->idiag_family != AF_INET ||
	    !is_proxys(listener->id.idiag_src[0], port))
		ports->listens[port] = true;
}

static bool
has_option(int fd, int option, int wanted)
{
	int value;

	return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) }) == 0 &&
	       value == wanted;
}

/* Every `ps` is handed the same socket. They take turns by lockf(), which ends at close(). */
static int
list_ports(struct live_run *run, int diag, uint64_t deadline)
{
	struct ports ports = { .has_proxy = json_is_true(json_object_get(run->answer, "proxy")) };
	struct inet_diag_req_v2 request = { AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN };

	/* Another user chose the descriptor, and root must not write to just anything. */
	if (!has_option(diag, SO_DOMAIN, AF_NETLINK) ||
	    !has_option(diag, SO_PROTOCOL, NETLINK_SOCK_DIAG))
		return -EBADF;
	while (lockf(diag, F_TLOCK, 0) < 0) {
		if (clock_now_ms() >= deadline)
			return -ETIMEDOUT;
		usleep(RETRY_MS * 1000);
	}
	/* One that was killed in its turn has left the rest of its list behind. */
	while (clock_now_ms() < deadline && recv(diag, NULL, 0, MSG_DONTWAIT) >= 0)
		;
	TRY(dump_sockets(diag, &request, sizeof(request), take_port, &ports, deadline));
	request.sdiag_family = AF_INET6;
	TRY(dump_sockets(diag, &request, sizeof(request), take_port, &ports, deadline));
	run->ports = must(json_array());
	for (int port = 0; port <= UINT16_MAX; port++)
		if (ports.listens[port])
			json_array_append_new(run->ports, json_integer(port));
	return 0;
}

/*
 * Opens /proc/PID, which pins the process, if it is one of `uid`. The directory's own owner says
 * nothing: it is root wherever the process is not dumpable.
 */
static int
open_process(pid_t pid, uid_t uid)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int directory = fd_open(AT_FDCWD, arena_printf(&arena, "/proc/%d", pid),
					   O_RDONLY | O_DIRECTORY, 0, 0);
	char text[1024];

	TRY(directory);
	if (fd_read_file(directory, "status", text, sizeof(text)) <= 0 ||
	    !strstr(text, arena_printf(&arena, "\nUid:\t%u\t", uid)))
		return -ESRCH;
	return fd_take(&directory);
}

/* Init's own task and memory are not the command's, but the time of those that it reaped is. */
static void
add_usage(struct live_run *run, const char *path, bool is_init)
{
	char text[1024];
	/* A process chooses its own name, brackets and all. The third field follows it. */
	const char *at =
		fd_read_file(AT_FDCWD, path, text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

	for (int field = 3; at && (at = strchr(at + 1, ' ')); field++) {
		uint64_t value = strtoull(at, NULL, 10);

		if (field >= STAT_USER_TIME && field <= STAT_REAPED_SYSTEM_TIME)
			run->cpu_ms += value * 1000 / sysconf(_SC_CLK_TCK);
		if (field == STAT_THREADS && !is_init)
			run->tasks += value;
		if (field == STAT_RESIDENT && !is_init)
			run->memory += value * sysconf(_SC_PAGESIZE);
	}
}

/* Sums over init and its descendants. The kernel lists children by the thread that forked them. */
static void
measure(struct live_run *run)
{
	pid_t init = (pid_t)json_integer_value(json_object_get(run->answer, "init"));
	AUTO_CLOSE int directory = open_process(init, run->supervisor.uid);
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children family = { 0 }, children;

	run->measured = directory >= 0;
	*ARENA_APPEND(&arena, family) = init;
	for (size_t next = 0; run->measured && next < family.count; next++) {
		pid_t pid = family.items[next];
		AUTO_LISTING DIR *threads =
			listing_open(AT_FDCWD, arena_printf(&arena, "/proc/%d/task", pid));
		const struct dirent *entry;

		add_usage(run, arena_printf(&arena, "/proc/%d/stat", pid), pid == init);
		while (threads && (entry = readdir(threads))) {
			program_list_children(
				&arena, arena_printf(&arena, "%d/task/%s", pid, entry->d_name),
				&children);
			FOR_EACH_IN(child, children)
				*ARENA_APPEND(&arena, family) = *child;
		}
	}
}

/* Returns false if the run has ended. One that is silent, or makes no sense, gets no `answer`. */
static bool
hear(struct live_run *run, int fd, uint64_t deadline)
{
	AUTO_MESSAGE struct message message = { 0 };
	AUTO_CLOSE int diag = -1, again = -1;
	const char *text = "";
	int status =
		fd < 0 ? fd : channel_receive(fd, &registry_answers, &message, &text, deadline);

	if (status == 0 && message.type == ANSWER_DIAG) {
		diag = fd_take(&message.fds[0]);
		message_free(&message);
		status = channel_receive(fd, &registry_answers, &message, &text, deadline);
	}
	if (status < 0) {
		again = call(run, REGISTRY_DESCRIBE);
		return again != -ECONNREFUSED;
	}
	run->answer = json_loads(text, 0, NULL);
	list_ports(run, diag, deadline + ANSWER_TIMEOUT_MS);
	return true;
}

void
live_ask(struct live_runs *runs)
{
	size_t kept = 0;

	for (size_t first = 0; first < runs->count; first += ASKED_AT_ONCE) {
		struct live_run *batch = runs->items + first;
		size_t count = MIN(runs->count - first, ASKED_AT_ONCE);
		uint64_t deadline = clock_now_ms() + ANSWER_TIMEOUT_MS;
		int fds[ASKED_AT_ONCE];

		for (size_t i = 0; i < count; i++)
			fds[i] = call(&batch[i], REGISTRY_DESCRIBE);
		for (size_t i = 0; i < count; i++) {
			if (hear(&batch[i], fds[i], deadline))
				runs->items[kept++] = batch[i];
			fd_close(&fds[i]);
		}
	}
	runs->count = kept;
	FOR_EACH_IN(run, *runs)
		measure(run);
}

/* A request waits in the listener's queue even when we have hung up. */
int
live_kill(const struct live_run *run)
{
	uint64_t began_at = clock_now_ms();
	bool woken = false;

	while (clock_now_ms() < began_at + KILL_TIMEOUT_MS) {
		AUTO_CLOSE int fd = call(run, REGISTRY_KILL);

		if (fd == -ECONNREFUSED)
			return 0;
		if (fd < 0 && fd != -EAGAIN)
			return error_set(fd, "cannot call run %s: %m.", run->id);
		/* It may be suspended. Its pid may have passed on, but not to another user. */
		if (!woken && clock_now_ms() >= began_at + WAKE_AFTER_MS) {
			AUTO_CLOSE int process =
				open_process(run->supervisor.pid, run->supervisor.uid);

			if (process >= 0)
				syscall(SYS_pidfd_send_signal, process, SIGCONT, NULL, 0);
			woken = true;
		}
		usleep(RETRY_MS * 1000);
	}
	return error_set(-ETIMEDOUT,
			 "run %s has not ended after %d seconds. Its supervisor is process %d: "
			 "SIGKILL to that ends the run, and leaves no line in the log.",
			 run->id, KILL_TIMEOUT_MS / 1000, run->supervisor.pid);
}

void
live_free(struct live_runs *runs)
{
	FOR_EACH_IN(run, *runs) {
		json_decref(run->answer);
		json_decref(run->ports);
	}
	arena_free(&runs->arena);
}
