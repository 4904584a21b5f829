"""What packaging/debian declares. The guest tests the package that is built from it."""

import re

from support import TOP


def test_the_package_is_only_for_architectures_that_the_filter_serves():
    """The filter's list has none of the calls that only 32-bit systems make."""
    control = (TOP / "packaging/debian/control").read_text()
    assert re.findall(r"^Architecture: (.*)", control, re.MULTILINE) == ["amd64 arm64"]
