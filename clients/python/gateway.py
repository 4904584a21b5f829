"""A gateway in miniature. Each line of input is an agent's command, and gets a line of JSON.

echo 'call shout \\"hello\\"' | OSABOX_SOCKET=PATH python3 gateway.py AGENT TRUST WORKDIR

For that, the agent's row of the policy needs a grant with `capabilities = shout`.
"""

import json
import os
import sys

import osabox


def approve(request: osabox.Approval) -> bool:
    return request.method in ("GET", "HEAD")


def shout(call: osabox.Invocation) -> str:
    if not isinstance(call.arguments, str):
        raise osabox.Refusal("shout takes a string.")
    return call.arguments.upper()


agent, trust, workdir = sys.argv[1:]
with osabox.Client(approve=approve, capabilities={"shout": shout}) as box:
    for command in sys.stdin:
        try:
            run = box.run(command, agent=agent, trust=trust, workdir=os.path.abspath(workdir))
            reply = {"status": run.exit_code, "stdout": run.text, "stderr": run.error_text}
        except osabox.Error as error:
            reply = {"error": error.message}
        print(json.dumps(reply), flush=True)
