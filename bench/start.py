"""The cost of one sandbox: /bin/true from start to exit."""

import json

from bench.setting import Setting
from bench.timing import interleave, print_ratios, process_trial


def limits_enforcer(setting: Setting) -> str:
    result = setting.base / "result.json"
    process_trial(setting, setting.osabox("run", "--result", str(result), "--", "/bin/true"))()
    return str(json.loads(result.read_text())["enforced_by"])


def benchmark(setting: Setting) -> None:
    commands = {
        "no sandbox": ["/bin/true"],
        "bwrap": setting.bwrap("/bin/true"),
        "osabox": setting.osabox("run", "--", "/bin/true"),
    }
    print(f"{setting.rounds} rounds; limits enforced by {limits_enforcer(setting)}.\n")
    trials = {name: process_trial(setting, argv) for name, argv in commands.items()}
    print_ratios(interleave(trials, setting.rounds), peer="bwrap")
