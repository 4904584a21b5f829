"""What this kernel's Landlock can do."""

import ctypes

CREATE_RULESET, RESTRICT_SELF = 444, 446  # on every architecture


def landlock_abi():
    """Below 1 without Landlock."""
    return ctypes.CDLL(None).syscall(CREATE_RULESET, None, 0, 1)
