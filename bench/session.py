"""/bin/true in a session that is already there: on an open connection, and by the command line."""

import functools
from pathlib import Path

from bench.gateway import after_gap
from bench.page import Report, factors, ratio_table
from bench.servers import Client, request, serving
from bench.setting import USER, Setting, measure_as_each
from bench.timing import BWRAP, Samples, Trial, interleave, process_trial, ratio

SOCKET, COMMAND, BARE = "`session.exec`", "`osabox session exec`", "a bare `/bin/true`"


def measure(setting: Setting) -> Samples:
    with serving(setting) as server:
        client = Client(server.socket)
        start = {"agent": "bench", "trust": "any", "workdir": str(setting.work)}
        client.call("session.start", {"session": "socket", **start})
        setting.output(setting.osabox("session", "start", "command"))
        call = request(1, "session.exec", {"session": "socket", "argv": ["/bin/true"]})
        command = setting.osabox("session", "exec", "command", "--", "/bin/true")
        trials: dict[str, Trial] = {
            BWRAP: process_trial(setting, setting.bwrap("/bin/true")),
            SOCKET: functools.partial(client.time, call),
            COMMAND: process_trial(setting, command),
            BARE: process_trial(setting, ["/bin/true"]),
        }
        paced = {name: functools.partial(after_gap, trial) for name, trial in trials.items()}
        samples = interleave(paced, setting.share(0.3))
        client.call("session.stop", {"session": "socket"})
        setting.output(setting.osabox("session", "stop", "command"))
    return samples


def report(programs: Path, rounds: int) -> Report:
    found = measure_as_each(measure, programs, rounds)
    rows = [
        (f"{name} as {user}", samples, name)
        for name in (SOCKET, COMMAND)
        for user, samples in found.items()
    ]
    aims = {
        aim: factors({f"as {user}": ratio(samples, name) for user, samples in found.items()})
        for aim, name in (("session socket", SOCKET), ("session command", COMMAND))
    }
    return Report(ratio_table([*rows, (BARE, found[USER], BARE)]), aims)
