#include "launcher/restriction.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"

static const struct {
	const char *path, *denying, *name;
} settings[] = {
	{ "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
	  "AppArmor restricts unprivileged user namespaces here "
	  "(kernel.apparmor_restrict_unprivileged_userns = 1)" },
	{ "/proc/sys/kernel/unprivileged_userns_clone", "0\n",
	  "This host denies unprivileged user namespaces (kernel.unprivileged_userns_clone = 0)" },
};

const char *
restriction_suspected(void)
{
	char value[8];

	FOR_EACH(setting, settings)
		if (geteuid() != 0 &&
		    fd_read_file(AT_FDCWD, setting->path, value, sizeof(value)) > 0 &&
		    same(value, setting->denying))
			return setting->name;
	return NULL;
}

const char *
restriction_name(void)
{
	const char *name = restriction_suspected();
	char profile[256];

	if (name)
		return name;
	if (fd_read_file(AT_FDCWD, "/proc/self/attr/apparmor/current", profile, sizeof(profile)) >
		    0 &&
	    !starts_with(profile, "unconfined"))
		return "An AppArmor profile restricts unprivileged user namespaces for this "
		       "process";
	if (prctl(PR_GET_SECCOMP) > 0)
		return "A seccomp filter, a container's or a service's, denies user namespaces to "
		       "this process";
	return "This host denies unprivileged user namespaces";
}
