"""The control of `./dev sanitize`: a fault in a confined process is heard of."""

import os
import signal

import pytest

from support import sanitizer
from support.gateway import wait_until_ended
from support.origin_client import STATUS

pytest_plugins = ["support.gateway", "support.origin_fixtures"]


@pytest.mark.skipif(not sanitizer.ACTIVE, reason="is for `./dev sanitize`")
def test_a_crash_of_the_proxy_is_reported_with_its_stack(server, client, grant):
    id = client.start(f"{STATUS} https://a.test/; sleep 30", stream=True)
    client.expect("egress", id)
    (proxy,) = server.named("osabox-proxy")
    os.kill(proxy, signal.SIGSEGV)
    wait_until_ended([proxy])
    report = sanitizer.take_reports()
    assert "AddressSanitizer: SEGV" in report and "cli/proxy/main.c" in report, report
