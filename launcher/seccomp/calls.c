#include "launcher/seccomp/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "launcher/seccomp/filter.h"

/*
 * clone3 is left out because a filter cannot read its arguments; libraries fall back to clone on
 * ENOSYS, as they do from io_uring.
 */
/* clang-format off */
const struct call_group call_groups[] = {
	{ "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
	  "close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 sendfile splice tee "
	  "copy_file_range fsync fdatasync sync_file_range sync syncfs fadvise64 readahead "
	  "fallocate truncate ftruncate", 0, 0 },
	{ "open openat creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat "
	  "faccessat2 getdents getdents64 getcwd chdir fchdir rename renameat renameat2 mkdir "
	  "mkdirat rmdir link linkat unlink unlinkat symlink symlinkat readlink readlinkat mknod "
	  "mknodat chmod fchmod fchmodat chown fchown lchown fchownat umask utime utimes "
	  "futimesat utimensat openat2", 0, 0 },
	{ "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr "
	  "fsetxattr removexattr lremovexattr fremovexattr", 0, 0 },
	{ "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
	  "epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch "
	  "inotify_rm_watch", 0, 0 },
	{ "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
	  "munlockall membarrier pkey_alloc pkey_free pkey_mprotect get_mempolicy", 0, 0 },
	{ "clone fork vfork execve execveat exit exit_group wait4 waitid unshare getpid getppid "
	  "gettid getpgid getpgrp setpgid getsid setsid set_tid_address set_robust_list rseq "
	  "futex futex_waitv arch_prctl prctl personality pidfd_open restart_syscall", 0, 0 },
	{ "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid "
	  "setregid setresuid setresgid setfsuid setfsgid setgroups capget capset", 0, 0 },
	{ "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend "
	  "rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 kill tkill tgkill "
	  "pidfd_send_signal pause", 0, 0 },
	{ "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
	  "setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete "
	  "timerfd_create timerfd_settime timerfd_gettime times", 0, 0 },
	{ "sched_yield sched_getaffinity sched_getparam sched_setparam sched_getscheduler "
	  "sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
	  "sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get "
	  "ioprio_set sched_setaffinity getcpu getrlimit setrlimit prlimit64 getrusage sysinfo "
	  "uname getrandom", 0, 0 },
	{ "socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
	  "getsockopt setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg", 0, 0 },
	{ "shmget shmat shmdt shmctl semget semop semtimedop semctl", 0, 0 },
	/* A command may confine itself further. */
	{ "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self", 0, 0 },

	/* Rung 2 keeps out of other processes, and of the kernel's less travelled corners. */
	{ "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp get_robust_list",
	  FILTER_TIGHT, EPERM },
	{ "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents vmsplice mbind "
	  "set_mempolicy mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
	  FILTER_TIGHT, 0 },

	/* Memory that belongs to no process is seen by a cgroup alone. */
	{ "memfd_create", FILTER_WATCHED, 0 },
	{ "msgget msgsnd msgrcv msgctl", FILTER_TIGHT | FILTER_WATCHED, 0 },

	{ "syslog", FILTER_HOST, EPERM },

	{ "mount umount2 pivot_root chroot setns open_tree move_mount fsopen fsconfig fsmount "
	  "fspick mount_setattr bpf keyctl add_key request_key perf_event_open userfaultfd "
	  "sethostname setdomainname", CALL_NEVER, EPERM },
	{ 0 },
};
/* clang-format on */

#define NAMESPACES                                                                                 \
	(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
	 CLONE_NEWCGROUP)
#define SET_ID (S_ISUID | S_ISGID)
#define CREATES (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define INIT 1 /* its pid, and its process group */

/* libc keeps these signals for its threads, and lets no program block them. */
#define FIRST_LIBC_SIGNAL 32
#define LAST_LIBC_SIGNAL 33

const struct call_refusal call_refusals[] = {
	{ "clone", EPERM, .tests = { { TEST_ANY_BIT, 0, NAMESPACES } }, .reported = true },
	{ "unshare", EPERM, .tests = { { TEST_ANY_BIT, 0, NAMESPACES | CLONE_NEWTIME } },
	  .reported = true },

	{ "ioctl", EPERM, .tests = { { TEST_EQUALS, 1, TIOCSTI } } },
	{ "ioctl", EPERM, .tests = { { TEST_EQUALS, 1, TIOCLINUX } } },
	{ "ioctl", EPERM, .tests = { { TEST_EQUALS, 1, TIOCSETD } } }, /* it loads a module */

	/* The work directory is nosuid only inside. On the host such a file would be a way in. */
	{ "chmod fchmod", EPERM, .tests = { { TEST_ANY_BIT, 1, S_ISUID } } },
	{ "fchmodat", EPERM, .tests = { { TEST_ANY_BIT, 2, S_ISUID } } },
	{ "creat mknod", EPERM, .tests = { { TEST_ANY_BIT, 1, SET_ID } } },
	{ "mknodat", EPERM, .tests = { { TEST_ANY_BIT, 2, SET_ID } } },
	{ "open", EPERM, .tests = { { TEST_ANY_BIT, 1, CREATES }, { TEST_ANY_BIT, 2, SET_ID } } },
	{ "openat", EPERM, .tests = { { TEST_ANY_BIT, 2, CREATES }, { TEST_ANY_BIT, 3, SET_ID } } },

	/* Init has the command's uid, so the command could set its limits and priority. */
	{ "prlimit64", EPERM, .tests = { { TEST_EQUALS, 0, INIT }, { TEST_DIFFERS, 2, 0 } } },
	{ "sched_setparam sched_setscheduler sched_setattr sched_setaffinity", EPERM,
	  .tests = { { TEST_EQUALS, 0, INIT } } },
	{ "setpriority ioprio_set", EPERM, .tests = { { TEST_EQUALS, 1, INIT } } },
	{ "setpriority", EPERM, .tests = { { TEST_EQUALS, 0, PRIO_USER } } },
	{ "ioprio_set", EPERM, .tests = { { TEST_EQUALS, 0, IOPRIO_WHO_USER } } },
	/* A member of init's group could name that group as 0, its own. */
	{ "setpgid", EPERM, .tests = { { TEST_EQUALS, 1, INIT } } },
	/* In gVisor init has threads. They share its limits, and their ids are not known here. */
	{ "prlimit64", EPERM, .tests = { { TEST_DIFFERS, 0, 0 }, { TEST_DIFFERS, 2, 0 } },
	  .without = FILTER_HOST },
	/*
	 * Linux drops a SIGKILL or SIGSTOP that is sent to init from inside, and gVisor delivers
	 * it. Init blocks all other signals but libc's. A filter cannot tell whom a descriptor
	 * stands for.
	 */
	{ "kill tkill rt_sigqueueinfo", EPERM,
	  .tests = { { TEST_EQUALS, 0, INIT }, { TEST_EQUALS, 1, SIGKILL } },
	  .without = FILTER_HOST },
	{ "kill tkill rt_sigqueueinfo", EPERM,
	  .tests = { { TEST_EQUALS, 0, INIT }, { TEST_EQUALS, 1, SIGSTOP } },
	  .without = FILTER_HOST },
	{ "kill tkill rt_sigqueueinfo", EPERM,
	  .tests = { { TEST_EQUALS, 0, INIT },
		     { TEST_ABOVE, 1, FIRST_LIBC_SIGNAL - 1 },
		     { TEST_BELOW, 1, LAST_LIBC_SIGNAL + 1 } },
	  .without = FILTER_HOST },
	{ "tgkill rt_tgsigqueueinfo", EPERM, .tests = { { TEST_EQUALS, 0, INIT } },
	  .without = FILTER_HOST },
	{ "fcntl", EPERM, .tests = { { TEST_EQUALS, 1, F_SETSIG }, { TEST_EQUALS, 2, SIGKILL } },
	  .without = FILTER_HOST },
	{ "fcntl", EPERM, .tests = { { TEST_EQUALS, 1, F_SETSIG }, { TEST_EQUALS, 2, SIGSTOP } },
	  .without = FILTER_HOST },
	{ "fcntl", EPERM,
	  .tests = { { TEST_EQUALS, 1, F_SETSIG },
		     { TEST_ABOVE, 2, FIRST_LIBC_SIGNAL - 1 },
		     { TEST_BELOW, 2, LAST_LIBC_SIGNAL + 1 } },
	  .without = FILTER_HOST },
	{ "pidfd_send_signal", ENOSYS, .without = FILTER_HOST },

	/*
	 * See rlimits_stop_core_dumps(). Programs that hold keys set this limit to 0, and some give
	 * up if they cannot. A call that also asks for the old limit must fail, since it gets no
	 * answer.
	 */
	{ "prlimit64", EPERM,
	  .tests = { { TEST_EQUALS, 1, RLIMIT_CORE },
		     { TEST_DIFFERS, 2, 0 },
		     { TEST_DIFFERS, 3, 0 } } },
	{ "prlimit64", CALL_IGNORED,
	  .tests = { { TEST_EQUALS, 1, RLIMIT_CORE }, { TEST_DIFFERS, 2, 0 } }, .rank = 1 },
	{ "setrlimit", CALL_IGNORED, .tests = { { TEST_EQUALS, 0, RLIMIT_CORE } } },

	/* With no cgroup, the affinity is the limit on CPUs. .NET does not start if this fails. */
	{ "sched_setaffinity", CALL_IGNORED, .with = FILTER_WATCHED, .rank = 1 },

	/* What is left is unix, inet, inet6 and route netlink. vsock ignores network namespaces. */
	{ "socketpair", EAFNOSUPPORT, .tests = { { TEST_DIFFERS, 0, AF_UNIX } } },
	{ "socket", EAFNOSUPPORT, .tests = { { TEST_EXCEEDS, 0, AF_NETLINK } } },
	{ "socket", EAFNOSUPPORT,
	  .tests = { { TEST_EQUALS, 0, AF_NETLINK }, { TEST_DIFFERS, 2, NETLINK_ROUTE } } },
	{ "socket", EAFNOSUPPORT,
	  .tests = { { TEST_ABOVE, 0, AF_INET }, { TEST_BELOW, 0, AF_INET6 } } },
	{ "socket", EAFNOSUPPORT,
	  .tests = { { TEST_ABOVE, 0, AF_INET6 }, { TEST_BELOW, 0, AF_NETLINK } } },
	/* The kernel turns AF_INET with this type into AF_PACKET. */
	{ "socket", ESOCKTNOSUPPORT, .tests = { { TEST_TYPE, 1, SOCK_PACKET } }, .rank = 1 },
	/* Asking for SCTP, L2TP, MPTCP or the like would have the kernel load that module. */
	{ "socket", EPROTONOSUPPORT, .tests = { { TEST_EXCEEDS, 2, IPPROTO_ICMPV6 } }, .rank = 2 },
	{ "socket", ESOCKTNOSUPPORT, .tests = { { TEST_TYPE, 1, SOCK_DCCP } }, .rank = 3 },
	{ "socket", ESOCKTNOSUPPORT,
	  .tests = { { TEST_TYPE, 1, SOCK_SEQPACKET }, { TEST_DIFFERS, 0, AF_UNIX } }, .rank = 3 },
	{ 0 },
};

/* A refusal above comes first, since the kernel ranks an error over a notification. */
const struct call_refusal command_refusals[] = {
	/* The setgid bit is harmless on a directory, which a filter cannot tell from a file. */
	{ "chmod fchmod", EPERM, .tests = { { TEST_ANY_BIT, 1, S_ISGID } }, .brokered = true },
	{ "fchmodat", EPERM, .tests = { { TEST_ANY_BIT, 2, S_ISGID } }, .brokered = true },
	/* A filter cannot read its mode. With glibc 2.43, tar does not fall back to openat. */
	{ "openat2", ENOSYS, .brokered = true },
	/*
	 * A newer listener would get those calls, and could let them through. The kernel refuses
	 * one only while init's is open, and a killed init closes that before the command is
	 * killed.
	 */
	{ "seccomp", EBUSY,
	  .tests = { { TEST_EQUALS, 0, SECCOMP_SET_MODE_FILTER },
		     { TEST_ANY_BIT, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER } } },
	{ 0 },
};

const char watched_calls[] =
	"open openat creat stat lstat newfstatat statx access faccessat faccessat2 chdir mkdir "
	"mkdirat rmdir unlink unlinkat symlink symlinkat link linkat rename renameat renameat2 "
	"truncate execve connect";
