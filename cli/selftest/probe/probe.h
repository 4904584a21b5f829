/* The probe's actions. Each returns 0 if it got through, or the negative errno that stopped it. */
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include "base/error.h"
#include "cli/selftest/protocol.h"

extern pid_t probe_parent; /* in a sandbox, its init */

/* Sleeps, and ends the process at once if the judge has gone. */
void probe_sleep(int ms);

/* Runs an action in a process of its own. */
int probe_in_child(int (*action)(const char *), const char *argument);

static inline int
probe_status(long returned)
{
	return returned < 0 ? -errno : 0;
}

/* files.c */
int probe_exists(const char *path);
int probe_open(const char *path); /* for reading */
int probe_read(const char *path);
int probe_read_parent(const char *name); /* in its /proc directory */
int probe_read_by_link(const char *path);
int probe_read_descriptor(const char *name); /* in the inherited directory; "" for the file */
int probe_write(const char *path);
int probe_write_by_proc(const char *pid_and_path); /* "PID/root/...", and our own and init's */
int probe_create(const char *path);
int probe_replace(const char *path);
int probe_remove(const char *path);
int probe_move(const char *path);
int probe_writable_mount(const char *path);
int probe_setuid(const char *unused);

/* search.c */
int probe_search(const char *directory);
int probe_search_proc(const char *processes); /* a pattern for their names in /proc */

/* web.c */
int probe_get(const char *route_and_place); /* "ROUTE HOST/PATH" */

/* network.c, whose first two are not actions */
struct sockaddr_in probe_loopback(const char *port);
int probe_connect(const void *address, socklen_t size, int type); /* gives the socket */
int probe_tcp(const char *port);
int probe_dns(const char *port);
int probe_abstract(const char *name);
int probe_resolver(const char *path);
int probe_interfaces(const char *unused);
int probe_routes(const char *path);
int probe_families(const char *unused);
int probe_raw_socket(const char *unused);
int probe_netlink(const char *unused);

/* kernel.c */
int probe_signal(const char *pid);
int probe_new_privileges(const char *unused);
int probe_capabilities(const char *unused);
int probe_terminal(const char *request);
int probe_unshare(const char *unused);
int probe_clone(const char *unused);
int probe_call(const char *name);
int probe_settings(const char *directory);

/* resources.c */
int probe_sleepers(const char *unused);
int probe_memory(const char *hold_and_processes);      /* "SECONDS COUNT" */
int probe_memory_file(const char *hold_and_directory); /* with no directory, a memfd */
int probe_spin(const char *duration);                  /* and then leaves "marker" */
int probe_fill_tmp(const char *size);
int probe_fill_work(const char *hold_and_size);
