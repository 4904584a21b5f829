"""What the end-to-end and guest tests share. The fixtures are in tests/conftest.py."""

from support.caller import Caller, Run, wait_until
from support.places import BUILD, LEVELS, TOP, prefix, program

__all__ = ["BUILD", "LEVELS", "TOP", "Caller", "Run", "prefix", "program", "wait_until"]
