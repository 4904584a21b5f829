"""Real agent CLIs, each with a scripted mock of its model's API. `./dev test --all` fetches them.

Use them only inside support.names.own_network(): they call home when they can.
"""

import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.places import BUILD

MODULES = BUILD / "npm-agents/node_modules"


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in self.server.agent.answer(request)
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Agent:
    """Its model makes the calls that it is given, one in each turn."""

    def __init__(self, caller):
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        if not (MODULES / self.package).exists():
            pytest.skip(f"needs {self.package}, which ./dev test --all fetches from npm")
        self.caller = caller
        # The caller may not be able to enter the build directory.
        self.directory = shutil.copytree(MODULES / self.package, caller.base / "agent")

    def next_call(self, tools, results):
        """None if the script is over, or if this is one of the CLI's own questions."""
        if not tools:
            return None
        self.tools, self.results = tools, results
        return self.calls[len(results)] if len(results) < len(self.calls) else None

    def converse(self, calls, *allowed):
        """Returns what the model was told of each call. Its user allows those tools alone."""
        self.calls, self.results = calls, []
        with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
            server.agent = self
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                argv, env = self.command(f"http://127.0.0.1:{server.server_port}", allowed)
                env["TMPDIR"] = self.caller.mkdir(self.caller.base / "tmp")
                run = self.caller.call(*argv, env=env, timeout=180)
            finally:
                server.shutdown()
        assert (run.status, len(self.results)) == (0, len(calls)), (run, self.results)
        return self.results

    def shell(self, *commands):
        return [(self.shell_tool, {"command": each}) for each in commands]


class ClaudeCode(Agent):
    name, package = "claude-code", "@anthropic-ai/claude-code-linux-x64"
    shell_tool, mcp_prefix = "Bash", "mcp__osabox__"

    def configure(self, settings):
        self.caller.write(self.caller.home / ".claude/settings.json", json.dumps(settings))

    def use_mcp(self, command, *args):
        add = ("mcp", "add", "osabox", "--", command, *args)
        self.caller.call(self.directory / "claude", *add).check()
        own = ["Bash", "Monitor", "Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep"]
        self.configure({"permissions": {"deny": own, "allow": ["mcp__osabox"]}})

    def command(self, url, allowed):
        argv = [self.directory / "claude", "-p", "Work.", "--permission-mode", "default"]
        return argv + [f"--allowedTools={each}" for each in allowed], {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def answer(self, request):
        parts = [part for each in request["messages"] for part in each["content"]]
        results = [
            json.dumps(part["content"])
            for part in parts
            if isinstance(part, dict) and part["type"] == "tool_result"
        ]
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if call := self.next_call([each["name"] for each in request.get("tools", [])], results):
            block = {"type": "tool_use", "id": f"call{len(results)}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"turn{len(results)}", "role": "assistant", "model": request["model"]}
        ending = {"stop_reason": "tool_use" if call else "end_turn"}
        return [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": usage},
            {"type": "message_stop"},
        ]


class Gemini(Agent):
    name, package = "gemini", "@google/gemini-cli"
    shell_tool, mcp_prefix = "run_shell_command", "mcp_osabox_"

    def __init__(self, caller):
        version = caller.call("sh", "-c", "node -p 'parseInt(process.versions.node)'").stdout
        if int(version or 0) < 20:
            pytest.skip("Gemini CLI needs Node.js 20")
        super().__init__(caller)

    def configure(self, settings):
        basics = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.caller.write(self.caller.home / ".gemini/settings.json", json.dumps(basics | settings))

    def use_mcp(self, command, *args):
        server = {"command": command, "args": args}
        self.configure({"mcpServers": {"osabox": server}, "tools": {"core": ["mcp_osabox_*"]}})

    def command(self, url, allowed):
        argv = ["node", self.directory / "bundle/gemini.js", "-m", "gemini-2.5-pro", "-p", "Work."]
        return argv + [f"--allowed-tools={each}" for each in allowed], {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def answer(self, request):
        parts = [part for each in request["contents"] for part in each["parts"]]
        results = [
            json.dumps(part["functionResponse"]["response"])
            for part in parts
            if "functionResponse" in part
        ]
        tools = [
            tool["name"]
            for each in request.get("tools", [])
            for tool in each.get("functionDeclarations", [])
        ]
        call = self.next_call(tools, results)
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]
