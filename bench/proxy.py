"""The egress proxy beside tinyproxy and mitmproxy: throughput, new connections, memory, start."""

import ctypes
import inspect
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import proxy_client
from bench.page import Report, number, table
from bench.processes import children
from bench.proxy_peers import FILES, HOST, LOOPBACK, Origin, mitmproxy, nginx, tinyproxy
from bench.setting import BenchmarkError, Setting, measure_as, ordinary_user
from bench.timing import interleave, process_trial

REPEATS = 5
NEW_CONNECTIONS = 30
OPEN_CONNECTIONS = 200
RECORD = 16384

Row = list[str]

POLICY = """\
[trust]
inspected/* = level + inspected
forgetful/* = level + forgetful
tunnel/* = level + tunnel
*/* = level
[level level]
rung = 2
"""

GRANT = """\
[grant {name}]
{key} = {host}
resolve = {host}={address}:{port}
ca_file = {certificate}
requests = 1000
bytes = 1G
"""


@dataclass(frozen=True)
class Route:
    """A way to the origin: what goes before a client's command, and whom the client asks for."""

    host: str
    port: int
    environment: Mapping[str, str]
    launch: Sequence[str] = field(default_factory=list)

    def output(self, *command: str) -> str:
        argv = [*self.launch, *command]
        done = subprocess.run(argv, env=self.environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchmarkError(f"{shlex.join(argv)[:200]} failed: {done.stderr}")
        return done.stdout

    def client(self, mode: str, count: int) -> list[str]:
        source = inspect.getsource(proxy_client)
        return ["python3", "-c", source, mode, self.host, str(self.port), str(count)]

    def throughput(self) -> float:
        """In MB/s, from the first byte to the last."""
        figures = "%{size_download} %{time_starttransfer} %{time_total}"
        url = f"https://{self.host}:{self.port}/large"
        output = self.output("curl", "-fsS", "-o", "/dev/null", "-w", figures, url)
        size, first, last = map(float, output.split())
        if size != FILES["large"]:
            raise BenchmarkError(f"only {size:.0f} bytes of {url} arrived.")
        return size / (last - first) / 1e6

    def connection_rate(self) -> float:
        return float(self.output(*self.client("rate", NEW_CONNECTIONS)))


def write_policy(setting: Setting, origin: Origin) -> Path:
    grants = [
        ("inspected", "allow", origin.port),
        ("forgetful", "allow", origin.forgetful_port),
        ("tunnel", "tunnel", origin.port),
    ]
    common = {"host": HOST, "address": LOOPBACK, "certificate": origin.certificate}
    sections = (GRANT.format(name=name, key=key, port=port, **common) for name, key, port in grants)
    path = setting.base / "policy.ini"
    path.write_text(POLICY + "".join(sections))
    path.chmod(0o644)
    return path


def cipher_trial(setting: Setting) -> Callable[[], float]:
    """MB/s that one core could relay if it only opened and sealed records, with the proxy's library."""
    linked = subprocess.check_output(["ldd", setting.programs / "osabox-proxy"], text=True)
    found = re.search(r"libmbedcrypto\S* => (/\S+)", linked)
    if not found:
        raise BenchmarkError(
            "osabox-proxy does not use a shared mbedTLS, whose cipher is the peer."
        )
    library = ctypes.CDLL(found[1])
    state, record, tag = (ctypes.create_string_buffer(size) for size in (4096, RECORD, 16))
    library.mbedtls_chachapoly_init(state)
    library.mbedtls_chachapoly_setkey(state, bytes(32))
    header, header_size, size = bytes(13), ctypes.c_size_t(13), ctypes.c_size_t(RECORD)
    arguments = (state, size, bytes(12), header, header_size, record, record, tag)

    def trial() -> float:
        records, start = 4096, time.perf_counter()
        for _ in range(2 * records):
            if library.mbedtls_chachapoly_encrypt_and_tag(*arguments) != 0:
                raise BenchmarkError("mbedTLS's cipher failed.")
        return records * RECORD / (time.perf_counter() - start) / 1e6

    return trial


def proxy_status(owner: int) -> str:
    for child in children(owner):
        status = Path(f"/proc/{child}/status").read_text()
        if status.startswith("Name:\tosabox-proxy"):
            return status
    raise BenchmarkError("the run has no osabox-proxy.")


def peak_resident(route: Route) -> float:
    """In MB, once every connection has carried a reply and is still open."""
    argv = [*route.launch, *route.client("hold", OPEN_CONNECTIONS)]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env=route.environment, stdin=pipe, stdout=pipe) as run:
        if not run.stdout or not run.stdout.readline():
            raise BenchmarkError(f"{OPEN_CONNECTIONS} connections could not be opened.")
        return int(proxy_status(run.pid).split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def medians(trials: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """The trials take turns, so that a change of load falls on them all."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(REPEATS)]
    return {name: statistics.median(figures[name] for figures in rounds) for name in trials}


def row(what: str, ours: float, peer: str, theirs: float, aim: str) -> Row:
    return [what, number(ours), peer, number(theirs), number(ours / theirs), aim]


def compare_throughput(
    setting: Setting, origin: Origin, routes: Mapping[str, Route]
) -> Iterator[Row]:
    with tinyproxy(setting, origin) as variables:
        peer = Route(LOOPBACK, origin.port, setting.environment | variables)
        got = medians({"ours": routes["tunnel"].throughput, "peer": peer.throughput})
    yield row("tunnel, MB/s", got["ours"], "tinyproxy", got["peer"], "at least 1.0")
    trials = {"ours": routes["inspected"].throughput, "cipher": cipher_trial(setting)}
    with mitmproxy(setting, origin) as variables:
        peer = Route(LOOPBACK, origin.port, setting.environment | variables)
        got = medians(trials | {"peer": peer.throughput})
    yield row("inspected, MB/s", got["ours"], "mitmproxy", got["peer"], "none")
    yield row("inspected, MB/s", got["ours"], "the cipher, twice", got["cipher"], "at least 0.7")


def compare_connections(
    setting: Setting, origin: Origin, routes: Mapping[str, Route]
) -> Iterator[Row]:
    cases = {
        "new connections a second": (routes["inspected"], origin.port),
        "the same, if the origin resumes no session": (routes["forgetful"], origin.forgetful_port),
    }
    with mitmproxy(setting, origin) as variables:
        for what, (route, port) in cases.items():
            peer = Route(LOOPBACK, port, setting.environment | variables)
            got = medians({"ours": route.connection_rate, "peer": peer.connection_rate})
            yield row(what, got["ours"], "mitmproxy", got["peer"], "at least 1.5")


def compare_starts(setting: Setting, routes: Mapping[str, Route]) -> Iterator[Row]:
    trials = {
        agent: process_trial(setting, [*routes[agent].launch, "/bin/true"])
        for agent in ("inspected", "plain")
    }
    samples = interleave(trials, min(setting.rounds, 300))
    ours, plain = (statistics.median(samples[agent]) for agent in trials)
    yield row("a run that never connects, ms", ours, "no egress", plain, "at most 1.1")


def measure(setting: Setting) -> list[Row]:
    with nginx(setting) as origin:
        run = setting.osabox(
            "run", "--trust", "host", "--policy", str(write_policy(setting, origin))
        )
        routes = {
            agent: Route(HOST, 443, setting.environment, [*run, "--agent", agent, "--"])
            for agent in ("inspected", "forgetful", "tunnel", "plain")
        }
        held = f"MB with {OPEN_CONNECTIONS} connections"
        return [
            *compare_throughput(setting, origin, routes),
            *compare_connections(setting, origin, routes),
            row(held, peak_resident(routes["inspected"]), "a bound", 16, "at most 1.0"),
            *compare_starts(setting, routes),
        ]


def report(programs: Path, rounds: int) -> Report:
    rows = measure_as(ordinary_user(), measure, programs, rounds)
    return Report(table(["", "Osabox", "Peer", "Its figure", "Ratio", "Aim"], rows))
