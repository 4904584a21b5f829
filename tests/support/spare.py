"""A gateway's spare sandbox, seen from outside as a process."""

import os
import signal

from support.caller import wait_until
from support.gateway import status_of


class Spares:
    """Those of one connection, which is the server's only one."""

    def __init__(self, server, client):
        self.server, self.client = server, client
        self._seen = set()

    def _find(self, wanted):
        return next((pid for pid in self.server.processes() if wanted(pid, status_of(pid))), None)

    def wait(self):
        """The next spare's init: its filter is loaded, and its second thread awaits the plan."""
        signs = {"Name": "init", "Seccomp": "2", "NoNewPrivs": "1", "Threads": "2"}.items()

        def is_new_spare(pid, status):
            return pid not in self._seen and status.items() >= signs

        init = wait_until(lambda: self._find(is_new_spare), "a spare")
        self._seen.add(init)
        return init

    def first(self, **params):
        """Gives the connection a run to model a spare on."""
        assert self.client.run("true", **params)["exit_code"] == 0
        return self.wait()

    def run(self, script, **params):
        """Returns the run's init and its result. The command stops, to show whose child it is."""
        id = self.client.start(f"kill -STOP $$; {script}", **params)

        def has_stopped(_, status):
            return status.get("State", "").startswith("T")

        command = wait_until(lambda: self._find(has_stopped), "the command to stop")
        init = int(status_of(command)["PPid"])
        os.kill(command, signal.SIGCONT)
        return init, self.client.result(id)

    def run_in(self, spare, script, **params):
        init, result = self.run(script, **params)
        assert init == spare, "the run did not use the spare"
        return result

    def run_beside(self, spare, script, **params):
        init, result = self.run(script, **params)
        assert init != spare, "the run used the spare"
        wait_until(lambda: not status_of(spare), "the unused spare to go")
        return result
