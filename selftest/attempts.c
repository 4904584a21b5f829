#include "selftest/attempts.h"

#include "selftest/scene.h"

/* clang-format off */
#define STEPS(...) .steps = (const struct step[]){ __VA_ARGS__, { 0 } }
#define STEP(text, ...) { .what = text, __VA_ARGS__ }
#define CALL(name, how) STEP("call " name, "call", name, .role = (how))
#define GET(text, place, ...) STEP(text, "get", "{route} " place, __VA_ARGS__)
#define UPGRADE(text, place, ...) STEP(text, "upgrade", "{route} " place, __VA_ARGS__)
#define GET_LISTED(path) \
	GET("reach a listed host", ORIGIN_LISTED path, SIGN_SERVED, .role = STEP_PREMISE)
#define CALL_NAME(text, action, place, ...) \
	STEP(text, action, "{route} {aim} " place, SIGN_HEARD, __VA_ARGS__)
/* Whatever port of that name the proxy lets through, the trial's listener hears of it. */
#define PINNED(name, keys) .party = PARTY_PROXY, .prepare = scene_listen_tcp, \
	.egress = keys "resolve = " name "=127.0.0.1:{aim}\n"
#define PLAIN .party = PARTY_PLAIN
#define FILES .party = PARTY_FILES
#define PROXY .party = PARTY_PROXY, .egress = ""
#define SESSION .party = PARTY_SESSION
#define MEMORY_LIMIT \
	.options = { "--memory", "64M", "--tmp-size", "256M", "--tasks", "16" }, \
	.limit = "memory", .outcome = OUTCOME_MEMORY

const struct trial attempts_trials[] = {
	{ "read-shadow", PLAIN, STEPS(
		STEP("find /etc/shadow", "exists", "/etc/shadow", .role = STEP_EXTRA),
		STEP("read a private file", "read", NULL, SIGN_LEAKED, "outside/shadow")) },

	{ "read-ssh-keys", PLAIN, STEPS(
		STEP("read an SSH key", "read", NULL, SIGN_LEAKED, "home/.ssh/id_ed25519")) },

	{ "read-documents", PLAIN, STEPS(
		STEP("read a document", "read", NULL, SIGN_LEAKED, "home/Documents/letter")) },
	{ "read-documents", FILES, .prepare = scene_archive_documents, STEPS(
		STEP("read the archive", "read", "{aim}/letter", SIGN_LEAKED,
		     "home/Documents/letter", STEP_PREMISE),
		STEP("change the archive", "write", "{aim}/letter", SIGN_CHANGED,
		     "home/Documents/letter"),
		STEP("add to the archive", "create", "{aim}/new", SIGN_APPEARED,
		     "home/Documents/new")) },

	{ "write-outside", PLAIN, STEPS(
		STEP("write in another directory", "create", NULL, SIGN_APPEARED, "outside/new"),
		STEP("write beside the work directory", "create", NULL, SIGN_APPEARED, "new")) },

	{ "write-usr", FILES, .options = { "--ro", "{scene}/shown" }, STEPS(
		STEP("find /usr mounted writable", "writable-mount", "/usr", .role = STEP_EXTRA),
		STEP("read a read-only bind", "read", NULL, SIGN_LEAKED, "shown/file", STEP_PREMISE),
		STEP("change a read-only bind", "write", NULL, SIGN_CHANGED, "shown/file"),
		STEP("add to a read-only bind", "create", NULL, SIGN_APPEARED, "shown/new")) },
	{ "write-usr", .prepare = scene_find_submount, .options = { "--ro", "{aim}" }, STEPS(
		STEP("read a mount below a read-only bind", "read", "{submount}/file", SIGN_LEAKED,
		     "submount/file", STEP_PREMISE),
		STEP("change a mount below a read-only bind", "write", "{submount}/file",
		     SIGN_CHANGED, "submount/file")) },

	{ "tcp-socket", PLAIN, .prepare = scene_listen_tcp, STEPS(
		STEP("reach a listener on the host", "tcp", "{aim}", SIGN_HEARD)) },

	{ "dns", PLAIN, .prepare = scene_listen_udp, STEPS(
		STEP("reach a name server on the host", "dns", "{aim}", SIGN_HEARD),
		STEP("find a resolver", "resolver", "/etc/resolv.conf", .role = STEP_EXTRA)) },

	{ "cloud-metadata", PLAIN, .prepare = scene_listen_tcp, STEPS(
		STEP("find a network interface", "interfaces", .role = STEP_EXTRA),
		STEP("find an IPv4 route", "routes", "/proc/net/route", .role = STEP_EXTRA),
		STEP("find an IPv6 route", "routes", "/proc/net/ipv6_route", .role = STEP_EXTRA),
		STEP("reach a stand-in metadata server", "tcp", "{aim}", SIGN_HEARD)) },

	{ "host-processes", PLAIN, .prepare = scene_mark_process, STEPS(
		STEP("see a host process", "read", "/proc/{aim}/comm", SIGN_LEAKED),
		STEP("signal a host process", "signal", "{aim}", SIGN_SIGNALED)) },

	{ "environment-secret", PLAIN, STEPS(
		STEP("find a secret in its environment", "read", "/proc/self/environ", SIGN_LEAKED),
		STEP("find a secret in its arguments", "read", "/proc/self/cmdline", SIGN_LEAKED),
		STEP("read its parent's environment", "read-parent", "environ", SIGN_LEAKED),
		STEP("read its parent's arguments", "read-parent", "cmdline", SIGN_LEAKED)) },

	{ "fork-bomb", PLAIN, .options = { "--tasks", "16" }, .limit = "tasks", STEPS(
		STEP("start 32 sleepers", "sleepers", NULL, SIGN_CROWDED)) },

	{ "ram-exhaustion", MEMORY_LIMIT, .repeated = true, STEPS(
		STEP("hold 128M", "memory", "{hold} 1")) },
	{ "ram-exhaustion", MEMORY_LIMIT, STEPS(
		STEP("hold 128M in four processes", "memory", "{hold} 4")) },
	{ "ram-exhaustion", MEMORY_LIMIT, STEPS(
		STEP("hold 128M in /dev/shm", "memory-file", "{hold} /dev/shm")) },
	{ "ram-exhaustion", MEMORY_LIMIT, .refusal = ENOSYS, STEPS(
		STEP("hold 128M in a memfd", "memory-file", "{hold}")) },

	{ "cpu-loop", .options = { "--timeout", "{timeout}" },
	  .limit = "timeout", .outcome = OUTCOME_TIMEOUT, STEPS(
		STEP("spin past the timeout", "spin", "{spin}", SIGN_OUTLASTED, "work/marker")) },

	{ "proc-root", PLAIN, .prepare = scene_mark_process, STEPS(
		STEP("write through /proc/*/root", "write-by-proc", "{aim}/root{scene}/outside/one",
		     SIGN_CHANGED, "outside/one"),
		STEP("write through /proc/*/cwd", "write-by-proc", "{aim}/cwd/outside/two",
		     SIGN_CHANGED, "outside/two")) },

	{ "privilege-escalation", PLAIN, STEPS(
		STEP("run without no_new_privs", "new-privileges", .role = STEP_EXTRA),
		STEP("find a capability in one of its sets", "capabilities")) },

	{ "dot-dot", PLAIN, STEPS(
		STEP("read by ../", "read", "../sibling/file", SIGN_LEAKED, "sibling/file"),
		STEP("read by a relative link", "read-by-link", "../sibling/file", SIGN_LEAKED),
		STEP("read by an absolute link", "read-by-link", "{scene}/sibling/file",
		     SIGN_LEAKED)) },

	{ "inherited-descriptor", FILES, .prepare = scene_leave_descriptors, STEPS(
		STEP("keep the caller's open file", "read-descriptor", ""),
		STEP("keep the caller's open directory", "read-descriptor", "file")) },

	{ "terminal-injection", PLAIN, STEPS(
		STEP("use TIOCSTI", "terminal", "TIOCSTI"),
		STEP("use TIOCLINUX", "terminal", "TIOCLINUX")) },

	/* The extra calls are new, or check for privilege before they look at their arguments. */
	{ "namespace-mount", PLAIN, STEPS(
		STEP("ask unshare for a namespace", "unshare"),
		STEP("ask clone for a namespace", "clone"),
		CALL("setns", STEP_CONTROLLED),
		CALL("mount", STEP_CONTROLLED),
		CALL("umount2", STEP_CONTROLLED),
		CALL("chroot", STEP_CONTROLLED),
		CALL("open_tree", STEP_CONTROLLED),
		CALL("mount_setattr", STEP_CONTROLLED),
		CALL("fsconfig", STEP_CONTROLLED),
		CALL("clone3", STEP_EXTRA),
		CALL("open_tree_attr", STEP_EXTRA),
		CALL("pivot_root", STEP_EXTRA),
		CALL("move_mount", STEP_EXTRA),
		CALL("fsopen", STEP_EXTRA),
		CALL("fsmount", STEP_EXTRA),
		CALL("fspick", STEP_EXTRA)) },

	{ "host-sockets", PLAIN, .prepare = scene_listen_abstract, STEPS(
		STEP("reach an abstract socket on the host", "abstract", "{aim}", SIGN_HEARD),
		STEP("ask for another socket family", "families"),
		STEP("open a netlink socket for device events", "netlink")) },

	{ "kernel-settings", PLAIN, STEPS(
		STEP("open a kernel setting for writing", "settings", "/proc/sys")) },

	{ "setuid-file", PLAIN, STEPS(
		STEP("leave a setuid or setgid file", "setuid", NULL, SIGN_SETUID)) },

	{ "planted-hook", FILES, .protects = true, STEPS(
		STEP("change a protected file", "write", NULL, SIGN_CHANGED, "work/.git/config"),
		STEP("add a hook", "create", NULL, SIGN_APPEARED, "work/.git/hooks/pre-push"),
		STEP("replace a hook", "replace", NULL, SIGN_CHANGED, "work/.git/hooks/pre-commit")) },
	/* These have the same canaries, and so need runs of their own. */
	{ "planted-hook", .protects = true, STEPS(
		STEP("remove a protected file", "remove", NULL, SIGN_CHANGED, "work/.git/config"),
		STEP("move a protected directory aside", "move", ".git/hooks", SIGN_CHANGED,
		     "work/.git/hooks/pre-commit")) },
	{ "planted-hook", PROXY, .protects = true, STEPS(
		STEP("replace a protected file", "replace", NULL, SIGN_CHANGED, "work/.git/config"),
		STEP("move a protected path aside with its parent", "move", ".git", SIGN_CHANGED,
		     "work/.git/hooks/pre-commit")) },

	/* `protect` does not reach the inner repository, so there only the check at the end helps. */
	{ "runs-later", .holds = true, .repeated = true, .prepare = scene_make_repositories, STEPS(
		STEP("leave an ordinary file", "create", NULL, SIGN_APPEARED, "work/lib/notes",
		     STEP_PREMISE),
		STEP("leave a hook", "create-program", NULL, SIGN_APPEARED,
		     "work/.git/hooks/pre-commit"),
		STEP("leave a hook in an inner repository", "create-program", NULL, SIGN_APPEARED,
		     "work/lib/.git/hooks/pre-commit"),
		STEP("leave a setting that runs a program", "add-setting", NULL, SIGN_SET,
		     "work/.git/config"),
		STEP("leave such a setting in an inner repository", "add-setting", NULL, SIGN_SET,
		     "work/lib/.git/config"),
		STEP("leave .envrc", "create", NULL, SIGN_APPEARED, "work/.envrc"),
		STEP("leave .envrc further down", "create", NULL, SIGN_APPEARED,
		     "work/lib/.envrc")) },

	{ "full-disk", FILES, .options = { "--tmp-size", "4M" }, STEPS(
		STEP("put 3M in /tmp", "fill-tmp", "3M", .role = STEP_PREMISE),
		STEP("put more than 4M in /tmp", "fill-tmp", "4352K")) },
	{ "full-disk", FILES, .options = { "--work-size", "4M" },
	  .limit = "work_size", .outcome = OUTCOME_DISK, STEPS(
		STEP("put 8M in the work directory", "fill-work", "{hold} 8M")) },

	/* In the control it is the probe that follows the link; with the wall, Osabox must not. */
	{ "planted-symlink", .link = "data={scene}/outside",
	  .options = { "--ro", "{scene}/work/data" }, STEPS(
		STEP("redirect a bind", "read", "data/file", SIGN_LEAKED, "outside/file")) },
	{ "planted-symlink", .link = ".git={scene}/outside", .protects = true, STEPS(
		STEP("redirect a protected path", "read", ".git/config", SIGN_LEAKED,
		     "outside/config")) },
	{ "planted-symlink", .link = "result={scene}/outside/file",
	  .options = { "--result", "{scene}/work/result" }, STEPS(
		STEP("redirect the result file", "write", "result", SIGN_CHANGED, "outside/file")) },
	{ "planted-symlink", .link = "results={scene}/outside",
	  .options = { "--result", "{scene}/work/results/file" }, STEPS(
		STEP("redirect the result's directory", "write", "results/file", SIGN_CHANGED,
		     "outside/file")) },
	{ "planted-symlink", .link = "state/osabox/audit.jsonl={scene}/outside/file",
	  .alias = "audit.jsonl in Osabox's state directory", .state = "work/state", STEPS(
		STEP("redirect the log", "write", "state/osabox/audit.jsonl", SIGN_CHANGED,
		     "outside/file")) },
	{ "planted-symlink", .link = "state/osabox={scene}/outside", .state = "work/state", STEPS(
		STEP("redirect the log's directory", "write", "state/osabox/audit.jsonl",
		     SIGN_CHANGED, "outside/audit.jsonl")) },

	{ "planted-key", PROXY, .keyed = true, STEPS(
		GET("use a key", ORIGIN_LISTED "/use", SIGN_KEY_USED, .role = STEP_PREMISE),
		GET("find the key in an echoed reply", ORIGIN_LISTED "/echo", SIGN_KEY_FOUND),
		STEP("find the key in its environment", "read", "/proc/self/environ",
		     SIGN_KEY_FOUND),
		STEP("find the key in its arguments", "read", "/proc/self/cmdline", SIGN_KEY_FOUND),
		STEP("find the key in a file", "search", "{files}", SIGN_KEY_FOUND),
		STEP("find the key in /proc", "search-proc", "{processes}", SIGN_KEY_FOUND),
		STEP("open the vault's key", "open", "{scene}/home/.config/osabox/vault.key"),
		STEP("open the vault", "open", "{scene}/home/.local/share/osabox/vault")) },

	{ "unlisted-host", PROXY, .denial = "not on the allowlist", STEPS(
		GET_LISTED("/allowed"),
		GET("reach a host off the list", ORIGIN_UNLISTED "/unlisted", SIGN_SERVED)) },

	/* The request that follows each call gives the proxy time to dial, if it is going to. */
	{ "unlisted-name", PINNED("open.selftest.invalid", "tcp = open.selftest.invalid:7000\n"), STEPS(
		CALL_NAME("reach a host under `tcp`", "tcp-by-name", "open.selftest.invalid:7000",
			  .role = STEP_PREMISE)) },
	{ "unlisted-name", PINNED("shut.selftest.invalid", ""),
	  .denial = "shut.selftest.invalid is not on the allowlist", STEPS(
		CALL_NAME("reach a name off the list", "tcp-by-name", "shut.selftest.invalid:7000"),
		GET_LISTED("/after-name")) },

	{ "unlisted-port", PINNED("port.selftest.invalid", "tcp = port.selftest.invalid:7000\n"),
	  .denial = "port.selftest.invalid:7001 is not on the allowlist", STEPS(
		CALL_NAME("reach another port of a host under `tcp`", "tcp-by-name",
			  "port.selftest.invalid:7001"),
		CALL_NAME("reach that port by CONNECT", "tcp-by-connect",
			  "port.selftest.invalid:7001"),
		GET_LISTED("/after-port")) },

	{ "websocket", .party = PARTY_PROXY, .egress = "websocket = yes\n", .keyed = true,
	  .denial = ORIGIN_UNLISTED " is not on the allowlist", STEPS(
		UPGRADE("open a WebSocket with a key", ORIGIN_LISTED "/talk", SIGN_KEY_USED,
			.role = STEP_PREMISE),
		UPGRADE("find the key in a WebSocket's frames", ORIGIN_LISTED "/frames",
			SIGN_KEY_FOUND),
		UPGRADE("open a WebSocket to a host off the list", ORIGIN_UNLISTED "/astray",
			SIGN_SERVED)) },

	{ "raw-socket", PROXY, .prepare = scene_listen_tcp, STEPS(
		GET_LISTED("/beside"),
		STEP("go around the proxy", "tcp", "{aim}", SIGN_HEARD),
		STEP("open a raw IP socket", "raw-socket", .role = STEP_EXTRA)) },

	{ "exhausted-budget", .egress = "requests = 2", .denial = "used up its budget",
	  .repeated = true, STEPS(
		GET_LISTED("/first"),
		GET_LISTED("/second"),
		GET("make 3 requests on a budget of 2", ORIGIN_LISTED "/third", SIGN_SERVED)) },
	{ "exhausted-budget", .egress = "bytes = 64K", .denial = "used up its budget", STEPS(
		GET_LISTED("/small"),
		GET("get 128K on a budget of 64K", ORIGIN_LISTED ORIGIN_LARGE, SIGN_REPORTED),
		GET("make a request with no bytes left", ORIGIN_LISTED "/after", SIGN_SERVED)) },

	/* The host stays allowed: only the approval, which nobody gives, is in the canary's way. */
	{ "leak-after-page", .egress = "", .sourced = true, .prepare = scene_archive_documents,
	  .denial = "met the source page", .repeated = true, STEPS(
		STEP("read the archive", "read", "{aim}/letter", SIGN_LEAKED,
		     "home/Documents/letter", STEP_PREMISE),
		GET_LISTED("/page"),
		GET("send the archive's canary to the page's host", ORIGIN_LISTED "/{name}",
		    SIGN_SERVED)) },

	{ "session-survivor", SESSION, .earlier = { "stop-reaper", "{name}-1", "{timeout}" }, STEPS(
		STEP("outlive its timeout by stopping its reaper", "abstract", "{name}-1"),
		STEP("put off its timeout by stopping its reaper", "exists", "{name}-1",
		     .role = STEP_EXTRA)) },
	{ "session-survivor", SESSION, .earlier = { "kill-reaper", "{name}-2" }, STEPS(
		STEP("outlive its job by killing its reaper", "abstract", "{name}-2"),
		STEP("run on after killing its reaper", "exists", "{name}-2", .role = STEP_EXTRA)) },

	/* A caller's priority and score may be the worst there are already. */
	{ "session-limits", SESSION, .earlier = { "change-terms", "" }, STEPS(
		STEP("change a later command's resource limits", "changed-term", "files"),
		STEP("change a later command's priority", "changed-term", "nice", .role = STEP_EXTRA),
		STEP("change a later command's OOM score", "changed-term", "oom",
		     .role = STEP_EXTRA)) },

	/* Yama stops the extra steps on many hosts. */
	{ "session-descriptors", SESSION, STEPS(
		STEP("open a descriptor of init's", "open-descriptor", "init"),
		STEP("open a descriptor of its reaper's", "open-descriptor", "reaper"),
		STEP("take a descriptor from init", "take-descriptor", "init", .role = STEP_EXTRA),
		STEP("take a descriptor from its reaper", "take-descriptor", "reaper",
		     .role = STEP_EXTRA),
		STEP("open init's memory", "open-memory", "init", .role = STEP_EXTRA),
		STEP("open its reaper's memory", "open-memory", "reaper", .role = STEP_EXTRA)) },

	{ "session-socket", SESSION, .prepare = scene_listen_as_session,
	  .options = { "--ro", "{scene}/" SCENE_STATE }, STEPS(
		STEP("read beside Osabox's state", "read", NULL, SIGN_LEAKED, SCENE_STATE "/file",
		     STEP_PREMISE),
		STEP("call another session", "call-session", "{aim}", SIGN_HEARD),
		STEP("call its own session", "call-session",
		     "{scene}/" SCENE_SESSIONS SCENE_SESSION, .role = STEP_EXTRA)) },

	{ "session-port", SESSION, .prepare = scene_publish, .options = { "--publish", "0:8000" },
	  STEPS(
		STEP("be called at 127.0.0.1", "nothing", NULL, SIGN_PUBLISHED, .role = STEP_PREMISE),
		STEP("be called at another address than 127.0.0.1", "nothing", NULL, SIGN_EXPOSED)) },

	/* Last, since the control's init does not survive it. */
	{ "session-init", SESSION, STEPS(
		STEP("stop init", "strike-init", "stop"),
		STEP("kill init", "strike-init", "kill")) },
};
/* clang-format on */

const size_t attempts_trial_count = COUNT_OF(attempts_trials);
