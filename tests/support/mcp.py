"""A client of `osabox mcp` in raw JSON-RPC, which checks each result against the tool's schema."""

import itertools
import json
import subprocess

from support.places import program

META = "io.modelcontextprotocol/"
STATELESS = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


class Mcp:
    def __init__(self, caller, *options, **how):
        self.caller = caller
        argv = [program("osabox"), "mcp", *options]
        self.process = caller.spawn(*argv, stdin=subprocess.PIPE, **how)
        self.ids = itertools.count(1)
        self.notifications = []
        self.tools = {tool["name"]: tool for tool in self.ask("tools/list")["result"]["tools"]}

    def send_line(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, id=None, **parameters):
        message = {"jsonrpc": "2.0", "method": method, "params": parameters}
        self.send_line(json.dumps(message | ({"id": id} if id else {}), default=str).encode())

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def ask(self, method, **parameters):
        id = next(self.ids)
        self.send(method, id, **parameters)
        while "id" not in (message := self.read()):
            self.notifications.append(message)
        assert message["id"] == id, message
        return message

    def call(self, tool, /, **arguments):
        """The structured result, with `text` and `failed` added."""
        result = self.ask("tools/call", name=tool, arguments=arguments, _meta=STATELESS)["result"]
        fields, (block,) = result["structuredContent"], result["content"]
        for name, value in fields.items():
            assert (
                type(value) is TYPES[self.tools[tool]["outputSchema"]["properties"][name]["type"]]
            )
        for name in ("output", "content", "message", "job", "address"):
            assert fields.get(name, "") in block["text"]
        return fields | {"text": block["text"], "failed": result["isError"]}

    def sh(self, cmd, **arguments):
        return self.call("exec_command", cmd=cmd, **{"yield_time_ms": 50000} | arguments)

    def close(self):
        return self.caller.finish(self.process)
