/* What every sandbox holds before its own directories are added. */
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/listing.h"
#include "base/places.h"
#include "plan/ports.h"

/* clang-format off */
#define BIND(path) { PLAN_BIND, PLAN_OPTIONAL, .source = (path), .target = (path) }
#define LINK(path, to) { PLAN_SYMLINK, .source = (to), .target = (path) }
#define TEXT(path, text) { PLAN_FILE, .mode = 0644, .source = (text), .target = (path) }

/* A device can be written through a read-only mount; its owner and mode cannot be changed. */
#define DEVICE(path) { PLAN_BIND, PLAN_DEVICE | PLAN_NO_EXEC, .source = (path), .target = (path) }
/* clang-format on */

static const char *const beside_usr[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };

/* Here and below, what shares a directory stands together, so that is looked up once. */
static const struct plan_mount host_etc[] = {
	BIND("/etc/ssl/certs"),
	BIND("/etc/ssl/openssl.cnf"),
	BIND("/etc/alternatives"),
	BIND("/etc/ld.so.cache"),
	BIND("/etc/protocols"),
	BIND("/etc/services"),
	BIND("/etc/mime.types"),
	BIND("/etc/fonts"),
	LINK("/etc/os-release", "../usr/lib/os-release"),
};

static const struct plan_mount own_etc[] = {
	LINK("/etc/mtab", "/proc/self/mounts"),
	TEXT("/etc/hostname", PLAN_HOSTNAME "\n"),
};

static const struct plan_mount dev[] = {
	DEVICE("/dev/null"),
	DEVICE("/dev/zero"),
	DEVICE("/dev/full"),
	DEVICE("/dev/random"),
	DEVICE("/dev/urandom"),
	DEVICE("/dev/tty"),
	{ PLAN_DEVPTS, PLAN_WRITABLE | PLAN_DEVICE | PLAN_NO_EXEC, .target = "/dev/pts" },
	LINK("/dev/ptmx", "pts/ptmx"),
	LINK("/dev/fd", "/proc/self/fd"),
	LINK("/dev/stdin", "/proc/self/fd/0"),
	LINK("/dev/stdout", "/proc/self/fd/1"),
	LINK("/dev/stderr", "/proc/self/fd/2"),
};

/* Host-wide, and of no use to a command. Only root could read the second lot anyway. */
static const char *const hidden[] = { "/proc/cmdline", "/proc/keys", "/proc/interrupts" };
static const char *const hidden_from_root[] = {
	"/proc/kpagecgroup", "/proc/kpagecount", "/proc/kpageflags", "/proc/pagetypeinfo",
	"/proc/slabinfo",    "/proc/timer_list", "/proc/tty/driver", "/proc/vmallocinfo",
};

/* A link costs less than a mount, and says more: that of /etc/localtime names the zone. */
static void
add_link_or_bind(struct sandbox_plan *plan, const char *path, const char *within)
{
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target) - 1);

	if (length < 0 && errno == ENOENT)
		return;
	target[MAX(length, 0)] = '\0';
	if (length > 0 && starts_with(target, within))
		plan_add_mount(plan, (struct plan_mount)LINK(path, target));
	else
		plan_add_mount(plan, (struct plan_mount)BIND(path));
}

static void
add_usr(struct sandbox_plan *plan)
{
	plan_add_mount(plan, (struct plan_mount){ PLAN_BIND, .source = "/usr", .target = "/usr" });
	FOR_EACH(path, beside_usr)
		add_link_or_bind(plan, *path, "");
}

/* Read-only as a whole: a root caller owns its host-wide files, and could chmod them. */
static void
add_proc(struct sandbox_plan *plan)
{
	plan_add_mount(plan, (struct plan_mount){ PLAN_PROC, PLAN_NO_EXEC, .target = "/proc" });
	FOR_EACH(path, hidden)
		plan_add_mount(plan, (struct plan_mount){ PLAN_HIDE, .target = *path });
	if (geteuid() == 0)
		FOR_EACH(path, hidden_from_root)
			plan_add_mount(plan, (struct plan_mount){ PLAN_HIDE, .target = *path });
}

/* Debian's JVMs do not start without their part of /etc. It can also hold JMX passwords. */
static void
add_java(struct sandbox_plan *plan)
{
	AUTO_LISTING DIR *machines = opendir("/usr/lib/jvm");
	const struct dirent *entry;

	while (machines && (entry = readdir(machines))) {
		const char *path;

		if (entry->d_type == DT_LNK || fnmatch("java-*-openjdk-*", entry->d_name, 0) != 0)
			continue;
		path = arena_printf(&plan->arena, "/etc/%.*s",
				    (int)(strrchr(entry->d_name, '-') - entry->d_name),
				    entry->d_name);
		plan_add_mount(plan, (struct plan_mount)BIND(path));
		path = arena_printf(&plan->arena, "%s/management", path);
		plan_add_mount(plan, (struct plan_mount){ PLAN_HIDE, .target = path });
	}
	if (!machines)
		return;
	/* Maven likewise; its settings.xml can hold passwords. */
	plan_add_mount(plan, (struct plan_mount)BIND("/etc/maven/m2.conf"));
	plan_add_mount(plan, (struct plan_mount)BIND("/etc/maven/logging"));
}

static void
add_accounts(struct sandbox_plan *plan, const char *home)
{
	const char *users = "root:x:0:0:root:/root:/bin/sh\n", *groups = "root:x:0:\n";

	/* passwd(5) has no way to quote these. */
	if (!home || strpbrk(home, ":\n"))
		home = "/tmp";
	users = arena_printf(&plan->arena, "%ssandbox:x:%u:%u:Osabox:%s:/bin/sh\n", users,
			     plan->uid, plan->gid, home);
	groups = arena_printf(&plan->arena, "%ssandbox:x:%u:\n", groups, plan->gid);
	/* Files of every other owner appear as nobody's. */
	if (plan->uid != PLAN_NOBODY)
		users = arena_printf(&plan->arena, "%snobody:x:%u:%u::/:/bin/false\n", users,
				     PLAN_NOBODY, PLAN_NOBODY);
	if (plan->gid != PLAN_NOBODY)
		groups = arena_printf(&plan->arena, "%snogroup:x:%u:\n", groups, PLAN_NOBODY);
	plan_add_mount(plan, (struct plan_mount)TEXT("/etc/group", groups));
	plan_add_mount(plan, (struct plan_mount){ PLAN_FILE, PLAN_LATE, 0644, .source = users,
						  .target = "/etc/passwd" });
}

/* A name with an address of its own is left to the resolver, which opens its ports. */
static void
add_names(const struct sandbox_plan *plan, struct arena *arena, struct strings *lines,
	  const struct strings *entries)
{
	FOR_EACH_IN(entry, *entries) {
		const char *name = arena_copy_bytes(arena, *entry, strcspn(*entry, ":/"));

		if (*name != '*' && *name != '[' && !same(name, "localhost") &&
		    !plan_find_address(plan, name))
			*ARENA_APPEND(arena, *lines) =
				arena_printf(arena, PLAN_PROXY_ADDRESS " %s\n", name);
	}
}

static void
add_name_service(struct sandbox_plan *plan)
{
	bool has_resolver = plan->egress.count > 0;
	const char *sources =
		arena_printf(&plan->arena, "passwd: files\ngroup: files\nhosts: files%s\n",
			     has_resolver ? " dns" : "");

	plan_add_mount(plan, (struct plan_mount)TEXT("/etc/nsswitch.conf", sources));
	if (has_resolver)
		plan_add_mount(plan,
			       (struct plan_mount)TEXT("/etc/resolv.conf",
						       "nameserver " PLAN_RESOLVER_ADDRESS "\n"));
}

/* A client that ignores the proxy variables finds the proxy under each allowed name. */
static void
add_hosts(struct sandbox_plan *plan)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings lines = { 0 };

	/* git makes up an author's address from the host's full name, and wants a dot in it. */
	strings_add(&arena, &lines,
		    "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " PLAN_HOSTNAME
		    ".localdomain " PLAN_HOSTNAME "\n");
	FOR_EACH_IN(grant, plan->egress) {
		add_names(plan, &arena, &lines, &grant->allow);
		add_names(plan, &arena, &lines, &grant->tunnel);
	}
	plan_add_mount(plan,
		       (struct plan_mount)TEXT("/etc/hosts", strings_join(&arena, &lines, "")));
}

static void
add_scratch(struct sandbox_plan *plan, const char *target)
{
	plan_add_mount(plan, (struct plan_mount){
				     .kind = PLAN_TMPFS,
				     .flags = PLAN_WRITABLE | (plan->rung >= 2 ? PLAN_NO_EXEC : 0),
				     .mode = 01777,
				     .size = plan->limits[LIMIT_TMP_SIZE],
				     .target = target,
			     });
}

static void
add_gvisor_mend(struct sandbox_plan *plan)
{
	static const char path[] = "/run/osabox/statx.so";

	plan_add_mount(plan, (struct plan_mount){
				     PLAN_BIND, .target = path,
				     .source = place_program(&plan->arena, "osabox-statx.so") });
	plan_add_mount(plan, (struct plan_mount)TEXT("/etc/ld.so.preload", path));
}

void
plan_add_root(struct sandbox_plan *plan, const char *home)
{
	FOR_EACH(mount, dev)
		plan_add_mount(plan, *mount);
	add_scratch(plan, "/dev/shm");
	add_scratch(plan, "/tmp");
	add_proc(plan);
	if (!plan->image) {
		add_usr(plan);
		add_java(plan);
		FOR_EACH(mount, host_etc)
			plan_add_mount(plan, *mount);
		add_link_or_bind(plan, "/etc/localtime", "/usr/share/zoneinfo/");
	}
	if (plan->engine == PLAN_ENGINE_GVISOR)
		add_gvisor_mend(plan);
	FOR_EACH(mount, own_etc)
		plan_add_mount(plan, *mount);
	add_name_service(plan);
	add_hosts(plan);
	add_accounts(plan, home);
}
