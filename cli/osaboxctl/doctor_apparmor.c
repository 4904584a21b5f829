/* The optional AppArmor profile, with which podman and gVisor start on Ubuntu. */
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "cli/osaboxctl/doctor.h"
#include "launcher/restriction.h"

#define OPENS "the profile osabox-userns opens user namespaces to the group osabox"

enum health
doctor_check_apparmor(struct examination *examination)
{
	const char *set_up = place_program(&examination->arena, "osabox-setup-helper");
	AUTO_CLOSE int made = -1;
	struct restriction found;

	if (access(RESTRICTION_EXEMPT_PROGRAM, F_OK) < 0)
		return FIND(examination, HEALTH_OK,
			    "the profile osabox-userns is not installed; only podman and gVisor "
			    "need it, on Ubuntu");
	if (geteuid() == 0)
		return FIND(examination, HEALTH_OK, OPENS "; root does not need it");
	if (!restriction_has_exemption())
		return FIND(examination, HEALTH_UNUSED,
			    OPENS ", which this login is not in. Run `sudo %s --apparmor`, and log "
				  "in again.",
			    set_up);
	made = restriction_make_namespace();
	if (made >= 0)
		return FIND(examination, HEALTH_OK, OPENS ", and so to you");
	found = restriction_find();
	if (found.kind != RESTRICTION_APPARMOR)
		return FIND(examination, HEALTH_WARNING,
			    "the profile osabox-userns does not help here. %s.", found.name);
	return FIND(examination, HEALTH_WARNING,
		    RESTRICTION_EXEMPT_PROGRAM " cannot make a user namespace: %s. Load the "
					       "profile osabox-userns with `sudo %s --apparmor`.",
		    strerror(-made), set_up);
}
