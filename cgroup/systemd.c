#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"
#define PATIENCE_MS 10000ULL

/* The part of sd-bus(3) that is used here. Its ABI is stable, so building needs no header. */
struct bus;
struct bus_message;
struct bus_error {
	const char *name, *message;
	int needs_free;
};
typedef int bus_handler(struct bus_message *message, void *data, struct bus_error *error);

static struct {
	int (*new)(struct bus **bus);
	int (*set_fd)(struct bus *bus, int input, int output);
	int (*set_bus_client)(struct bus *bus, int is_client);
	int (*set_method_call_timeout)(struct bus *bus, uint64_t us);
	int (*start)(struct bus *bus);
	int (*match_signal_async)(struct bus *bus, void *slot, const char *sender, const char *path,
				  const char *interface, const char *member, bus_handler *handler,
				  bus_handler *installed, void *data);
	int (*call_method_async)(struct bus *bus, void *slot, const char *destination,
				 const char *path, const char *interface, const char *member,
				 bus_handler *handler, void *data, const char *types, ...);
	int (*process)(struct bus *bus, struct bus_message **message);
	int (*wait)(struct bus *bus, uint64_t us);
	int (*message_read)(struct bus_message *message, const char *types, ...);
	const struct bus_error *(*message_get_error)(struct bus_message *message);
	struct bus *(*close_unref)(struct bus *bus);
} sd_bus;

static const char *const library_files[] = { "libsystemd.so.0", NULL };
static const struct cgroup_symbol library_symbols[] = {
	{ "sd_bus_new", &sd_bus.new },
	{ "sd_bus_set_fd", &sd_bus.set_fd },
	{ "sd_bus_set_bus_client", &sd_bus.set_bus_client },
	{ "sd_bus_set_method_call_timeout", &sd_bus.set_method_call_timeout },
	{ "sd_bus_start", &sd_bus.start },
	{ "sd_bus_match_signal_async", &sd_bus.match_signal_async },
	{ "sd_bus_call_method_async", &sd_bus.call_method_async },
	{ "sd_bus_process", &sd_bus.process },
	{ "sd_bus_wait", &sd_bus.wait },
	{ "sd_bus_message_read", &sd_bus.message_read },
	{ "sd_bus_message_get_error", &sd_bus.message_get_error },
	{ "sd_bus_close_unref", &sd_bus.close_unref },
	{ NULL, NULL },
};

/* The ways to the manager, below the user's runtime directory. The bus may have to start first. */
static const struct door {
	const char *path;
	bool is_bus;
} doors[] = {
	{ "systemd/private", false },
	{ "bus", true },
};

struct request {
	char unit[CGROUP_NAME_MAX];
	bool answered;
	int code;
};

/* Not $XDG_RUNTIME_DIR: su and cron leave it wrong or unset, and logind always puts it here. */
static const struct door *
find_door(struct sockaddr_un *address)
{
	address->sun_family = AF_UNIX;
	FOR_EACH(door, doors) {
		snprintf(address->sun_path, sizeof(address->sun_path), "/run/user/%u/%s", geteuid(),
			 door->path);
		if (access(address->sun_path, W_OK) == 0)
			return door;
	}
	return NULL;
}

bool
cgroup_systemd_is_there(void)
{
	struct sockaddr_un address = { 0 };

	return find_door(&address) != NULL;
}

static int
refuse(const char *reason)
{
	return error_set(-ENOTSUP, "Your systemd gave no scope (%s). See journalctl --user.",
			 reason);
}

static int
on_reply(struct bus_message *message, void *data, UNUSED struct bus_error *unused)
{
	const struct bus_error *error = sd_bus.message_get_error(message);
	struct request *request = data;

	if (error) {
		request->answered = true;
		request->code = refuse(error->message ? error->message : error->name);
	}
	return 0;
}

/* The reply only says that the job is queued. The caller has been moved once the job is done. */
static int
on_job_removed(struct bus_message *message, void *data, UNUSED struct bus_error *unused)
{
	struct request *request = data;
	const char *job, *unit, *result;
	uint32_t id;

	if (sd_bus.message_read(message, "uoss", &id, &job, &unit, &result) > 0 &&
	    same(unit, request->unit)) {
		request->answered = true;
		request->code = same(result, "done") ? 0 : refuse(result);
	}
	return 0;
}

static int
connect_bus(struct bus *bus)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { 0 };
	const struct door *door = find_door(&address);

	if (!door || fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	TRY(sd_bus.set_fd(bus, fd, fd));
	fd_take(&fd);
	TRY(sd_bus.set_bus_client(bus, door->is_bus));
	TRY(sd_bus.set_method_call_timeout(bus, PATIENCE_MS * 1000));
	return sd_bus.start(bus);
}

static int
ask(struct bus *bus, struct request *request)
{
	uint64_t deadline = clock_now_ms() + PATIENCE_MS;

	TRY(connect_bus(bus));
	TRY(sd_bus.match_signal_async(bus, NULL, NULL, OBJECT, MANAGER, "JobRemoved",
				      on_job_removed, on_reply, request));
	/* clang-format off */
	TRY(sd_bus.call_method_async(bus, NULL, SERVICE, OBJECT, MANAGER, "StartTransientUnit",
		on_reply, request, "ssa(sv)a(sa(sv))", request->unit, "fail", 4,
		"Description", "s", "Osabox run",
		"PIDs", "au", 1, 0, /* the sender, whatever its pid namespace */
		"Delegate", "b", 1,
		"CollectMode", "s", "inactive-or-failed",
		0));
	/* clang-format on */
	while (!request->answered) {
		int code = sd_bus.process(bus, NULL);

		if (code == 0)
			code = sd_bus.wait(bus, clock_timeout(deadline) * 1000ULL);
		if (code < 0 && code != -EINTR)
			return code;
		if (!request->answered && clock_now_ms() >= deadline)
			return -ETIMEDOUT;
	}
	return 0;
}

int
cgroup_systemd_enter_scope(void)
{
	struct request request = { 0 };
	struct bus *bus = NULL;
	unsigned tag;
	int code;

	if (!cgroup_load_library(library_files, library_symbols))
		return error_set(-ENOTSUP, "libsystemd is missing. Install libsystemd0.");
	if (getrandom(&tag, sizeof(tag), GRND_INSECURE) < 0)
		return refuse(strerror(errno));
	snprintf(request.unit, sizeof(request.unit), CGROUP_SCOPE_PREFIX "%d-%08x.scope", getpid(),
		 tag);
	code = sd_bus.new(&bus);
	if (code >= 0)
		code = ask(bus, &request);
	sd_bus.close_unref(bus);
	return code < 0 ? refuse(strerror(-code)) : request.code;
}
