/* --cap-add and --cap-drop. */
#include <ctype.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bwrap/options/bwrap.h"

#define CAPABILITY_BITS 64
#define NAMED(capability) [capability] = #capability

static const char *const names[] = {
	NAMED(CAP_CHOWN),
	NAMED(CAP_DAC_OVERRIDE),
	NAMED(CAP_DAC_READ_SEARCH),
	NAMED(CAP_FOWNER),
	NAMED(CAP_FSETID),
	NAMED(CAP_KILL),
	NAMED(CAP_SETGID),
	NAMED(CAP_SETUID),
	NAMED(CAP_SETPCAP),
	NAMED(CAP_LINUX_IMMUTABLE),
	NAMED(CAP_NET_BIND_SERVICE),
	NAMED(CAP_NET_BROADCAST),
	NAMED(CAP_NET_ADMIN),
	NAMED(CAP_NET_RAW),
	NAMED(CAP_IPC_LOCK),
	NAMED(CAP_IPC_OWNER),
	NAMED(CAP_SYS_MODULE),
	NAMED(CAP_SYS_RAWIO),
	NAMED(CAP_SYS_CHROOT),
	NAMED(CAP_SYS_PTRACE),
	NAMED(CAP_SYS_PACCT),
	NAMED(CAP_SYS_ADMIN),
	NAMED(CAP_SYS_BOOT),
	NAMED(CAP_SYS_NICE),
	NAMED(CAP_SYS_RESOURCE),
	NAMED(CAP_SYS_TIME),
	NAMED(CAP_SYS_TTY_CONFIG),
	NAMED(CAP_MKNOD),
	NAMED(CAP_LEASE),
	NAMED(CAP_AUDIT_WRITE),
	NAMED(CAP_AUDIT_CONTROL),
	NAMED(CAP_SETFCAP),
	NAMED(CAP_MAC_OVERRIDE),
	NAMED(CAP_MAC_ADMIN),
	NAMED(CAP_SYSLOG),
	NAMED(CAP_WAKE_ALARM),
	NAMED(CAP_BLOCK_SUSPEND),
	NAMED(CAP_AUDIT_READ),
	NAMED(CAP_PERFMON),
	NAMED(CAP_BPF),
	NAMED(CAP_CHECKPOINT_RESTORE),
};

/* Root keeps what it has, and anybody else starts from nothing. */
int
capabilities_init(struct bwrap_plan *plan)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { 0 };

	if (getuid() != 0) {
		plan->traits |= BWRAP_SET_CAPABILITIES;
		return 0;
	}
	if (syscall(SYS_capget, &header, sets) < 0)
		return error_set(-errno, "Can't read this process's capabilities: %m");
	plan->capabilities = (uint64_t)sets[1].effective << 32 | sets[0].effective;
	return 0;
}

/* The bits that a name or a number stands for, or none. */
static uint64_t
bits_of(const char *text)
{
	char *end;
	unsigned long number = strtoul(text, &end, 0);

	if (isdigit((unsigned char)text[0]))
		return !*end && number < CAPABILITY_BITS ? UINT64_C(1) << number : 0;
	FOR_EACH(name, names)
		if (strcasecmp(text, *name) == 0)
			return UINT64_C(1) << (name - names);
	return strcasecmp(text, "ALL") == 0 ? UINT64_MAX : 0;
}

int
take_capability(struct bwrap *bwrap, const struct use *use)
{
	struct bwrap_plan *plan = &bwrap->plan;
	uint64_t bits = bits_of(use->operands[0]);
	bool add = use->detail;

	if (!bits)
		return error_set(-EINVAL, "unknown cap: %s", use->operands[0]);
	plan->capabilities = add ? plan->capabilities | bits : plan->capabilities & ~bits;
	plan->traits |= BWRAP_SET_CAPABILITIES;
	return 0;
}
