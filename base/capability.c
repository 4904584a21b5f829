#include "base/capability.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The permitted set; empty if it cannot be read. */
static uint64_t
permitted_set(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return (uint64_t)sets[1].permitted << 32 | sets[0].permitted;
}

/* The kernel answers EINVAL after the last capability that it knows. */
int
capability_bound(uint64_t kept)
{
	unsigned long each = 0;

	while (each < 64 && prctl(kept >> each & 1 ? PR_CAPBSET_READ : PR_CAPBSET_DROP, each) >= 0)
		each++;
	return errno != EINVAL || each == 0 ? -errno : 0;
}

int
capability_keep(uint64_t kept, bool past_exec)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (kept)
		kept &= permitted_set();
	for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
		uint32_t half = kept >> (32 * i);

		sets[i] = (struct __user_cap_data_struct){ half, half, past_exec ? half : 0 };
	}
	if (syscall(SYS_capset, &header, sets) < 0)
		return -errno;
	for (unsigned long each = 0; past_exec && each < 64; each++)
		if ((kept >> each & 1) &&
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, each, 0L, 0L) < 0)
			return -errno;
	return 0;
}

int
capability_gain_none(void)
{
	return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ? -errno : 0;
}
