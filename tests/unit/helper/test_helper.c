/* The helper's parts on their own, with a script in the builder's place. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <jansson.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "helper/internal.h"

#define UID 54321 /* neither has an entry in the user database */
#define GID 54322

static struct arena arena;
static char directory[] = "/tmp/osabox-helper-XXXXXX";

static void
need_root(void)
{
	if (geteuid() == 0)
		return;
	print_message("only root can own the helper's files and take another user's ids\n");
	skip();
}

static const char *
write_file(const char *name, mode_t mode, const char *text)
{
	const char *path = arena_printf(&arena, "%s/%s", directory, name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
	assert_int_equal(fchmod(fd, mode), 0);
	return path;
}

static const char *
read_to_end(int fd)
{
	AUTO_BUFFER struct buffer text = { .limit = 1 << 16 };

	assert_int_equal(buffer_read_all(&text, fd), 0);
	close(fd);
	return arena_copy(&arena, buffer_bytes(&text));
}

static void
assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no \"%s\" in: %s", part, text);
}

static void
assert_refusal_says(const char *message, const char *expected)
{
	const char *line, *version, *said;
	int ends[2], code;
	json_t *reply;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	sockets_refuse(ends[0], message);
	close(ends[0]);
	line = read_to_end(ends[1]);
	assert_string_equal(strchr(line, '\n'), "\n");
	reply = json_loads(line, 0, NULL);
	assert_int_equal(json_unpack(reply, "{s:s,s:n,s:{s:i,s:s!}!}", "jsonrpc", &version, "id",
				     "error", "code", &code, "message", &said),
			 0);
	assert_string_equal(version, "2.0");
	assert_int_equal(code, -32001);
	assert_string_equal(said, expected);
	json_decref(reply);
}

static void
a_refusal_is_one_line_of_json_whatever_it_says(UNUSED void **state)
{
	char longest[ERROR_TEXT_MAX] = "";

	assert_refusal_says("a \"name\"\\\n\033 ż \xff", "a \"name\"\\\n\033 ż \xef\xbf\xbd");
	memset(longest, '"', sizeof(longest) - 1);
	assert_refusal_says(longest, longest);
}

/* Takes the file for a number of connections, and reports who read it. */
static int
parse_number(int fd, const char *path, struct helper_settings *settings)
{
	char text[16] = "";

	if (read(fd, text, sizeof(text) - 1) <= 0)
		return error_set(-EINVAL, "%s:1: empty", path);
	if (same(text, "die"))
		_exit(EXIT_FAILURE);
	settings->connections = strtoul(text, NULL, 10);
	settings->ceilings = (struct cgroup_limits){ .memory = getuid(), .tasks = getpid() };
	return 0;
}

static void
the_policy_is_read_by_nobody_once_for_each_change(UNUSED void **state)
{
	struct helper_options options = { .parse = parse_number };
	struct settings settings = { 0 };
	uint64_t reader;

	need_root();
	options.policy = write_file("policy", 0600, "7");
	usleep(50000);
	settings_refresh(&options, &settings);
	assert_string_equal(settings.fault, "");
	assert_int_equal(settings.values.connections, 7);
	assert_int_equal(settings.values.ceilings.memory, HELPER_NOBODY);
	reader = settings.values.ceilings.tasks;
	settings_refresh(&options, &settings);
	assert_int_equal(settings.values.ceilings.tasks, reader);
	for (unsigned number = 1; number < 10; number++) {
		write_file("policy", 0600, arena_printf(&arena, "%u", number));
		settings_refresh(&options, &settings);
		assert_int_equal(settings.values.connections, number);
	}
}

static void
a_policy_that_cannot_be_trusted_is_a_fault(UNUSED void **state)
{
	static const struct {
		const char *text;
		mode_t mode;
		uid_t owner;
		const char *fault;
	} cases[] = {
		{ "1", 0664, 0, "chmod go-w" },       { "1", 0646, 0, "chmod go-w" },
		{ "1", 0644, UID, "chown root" },     { "", 0644, 0, "policy:1: empty" },
		{ "die", 0644, 0, "gave no answer" },
	};
	struct helper_options options = { .parse = parse_number };
	struct settings settings = { 0 };

	need_root();
	FOR_EACH(each, cases) {
		options.policy = write_file("policy", each->mode, each->text);
		assert_int_equal(chown(options.policy, each->owner, 0), 0);
		settings_refresh(&options, &settings);
		assert_contains(settings.fault, each->fault);
	}
	write_file("policy", 0644, "1");
	settings_refresh(&options, &settings);
	assert_string_equal(settings.fault, "");
	unlink(options.policy);
	settings_refresh(&options, &settings);
	assert_contains(settings.fault, "No such file");
}

static void
only_root_and_members_are_admitted(UNUSED void **state)
{
	struct call call = { .peer = { .uid = UID, .gid = GID }, .connection = -1 };

	assert_int_equal(peer_check_member(&call, "54322"), 0);
	assert_int_equal(peer_check_member(&call, "54323"), -EACCES);
	assert_int_equal(peer_check_member(&call, "no-such-group"), -ENOENT);
	assert_contains(error_text(), "groupadd");

	/* For an account, the database overrules the groups of a login. */
	call.peer = (struct ucred){ .uid = HELPER_NOBODY, .gid = 0 };
	assert_int_equal(peer_check_member(&call, "root"), -EACCES);
	assert_contains(error_text(), "sudo usermod -aG root nobody");
	assert_int_equal(peer_check_member(&call, "65534"), 0);
	call.peer.uid = 0;
	assert_int_equal(peer_check_member(&call, "no-such-group"), 0);
}

/* What a script sees of itself when it is started for this peer. */
static const char *
started(uint64_t capabilities, uid_t uid, gid_t gid)
{
	const struct service service = { "", "script", capabilities, { 0 } };
	const struct listener listener = {
		.service = &service,
		.program =
			write_file("script", 0755,
				   "#!/bin/sh\nexec >&3\n"
				   "cat /proc/self/status /proc/sys/user/max_user_namespaces\n"
				   "echo map $(cat /proc/self/uid_map /proc/self/gid_map)\n"
				   "echo place $PWD $(readlink /proc/self/fd/[04]) ${HOME-none}\n"),
	};
	int ends[2];
	pid_t worker;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	worker = fork();
	if (worker == 0) {
		struct call call = { &listener, { .uid = uid, .gid = gid }, ends[0] };

		if (start_program(&call, open("/dev/zero", O_RDONLY | O_CLOEXEC), -1) < 0)
			worker_refuse(&call);
		_exit(EXIT_SUCCESS);
	}
	close(ends[0]);
	assert_int_equal(waitpid(worker, NULL, 0), worker);
	return read_to_end(ends[1]);
}

static void
assert_holds(const char *status, uint64_t capabilities)
{
	static const char *const sets[] = { "Inh", "Prm", "Eff", "Bnd", "Amb" };

	FOR_EACH(set, sets)
		assert_contains(status, arena_printf(&arena, "Cap%s:\t%016llx\n", *set,
						     (unsigned long long)capabilities));
	assert_contains(status, "NoNewPrivs:\t1\n");
	assert_contains(status, "place / /dev/null /dev/zero none\n");
}

static void
capabilities_come_with_a_namespace_that_maps_only_the_peer(UNUSED void **state)
{
	const uint64_t capabilities = 1 << CAP_NET_ADMIN;
	const char *status;

	need_root();
	status = started(capabilities, UID, GID);
	assert_holds(status, capabilities);
	assert_contains(status, "Uid:\t54321\t54321\t54321\t54321\n");
	assert_contains(status, "Gid:\t54322\t54322\t54322\t54322\n");
	assert_contains(status, "\n0\nmap 54321 54321 1 54322 54322 1\n");
	status = started(capabilities, 0, 0);
	assert_holds(status, capabilities);
	assert_contains(status, "\n0\nmap 65534 0 1 65534 0 1\n");
}

static void
without_capabilities_there_is_no_namespace(UNUSED void **state)
{
	const char *status;

	need_root();
	status = started(0, UID, GID);
	assert_holds(status, 0);
	assert_contains(status, "Uid:\t54321\t54321\t54321\t54321\n");
	assert_null(strstr(status, "map 54321"));
	assert_holds(started(0, 0, 0), 0);
}

static int
set_up(UNUSED void **state)
{
	return mkdtemp(directory) ? chmod(directory, 0755) : -1;
}

static int
remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
	     UNUSED struct FTW *walk)
{
	return remove(path);
}

static int
tear_down(UNUSED void **state)
{
	arena_free(&arena);
	return nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_refusal_is_one_line_of_json_whatever_it_says),
		cmocka_unit_test(the_policy_is_read_by_nobody_once_for_each_change),
		cmocka_unit_test(a_policy_that_cannot_be_trusted_is_a_fault),
		cmocka_unit_test(only_root_and_members_are_admitted),
		cmocka_unit_test(capabilities_come_with_a_namespace_that_maps_only_the_peer),
		cmocka_unit_test(without_capabilities_there_is_no_namespace),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
