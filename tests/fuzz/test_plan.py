"""The builder holds capabilities while it decodes what a caller sent."""

from support import wire

SOURCES = [
    "bwrap/plan.c",
    "launcher/inherited.c",
    "launcher/protocol.c",
    "plan/finding.c",
    "plan/wire.c",
    "plan/plan.c",
    "plan/limit.c",
]

EVERY_MOUNT = [wire.mount(kind, "/a", "/b", flags=1 << kind % 5) for kind in range(wire.HIDE + 1)]
PLANS = [
    wire.Plan(1, 1),
    wire.Plan(1, 1, ports=[wire.text("a.test") + wire.u32(1, 22, True)]),
    wire.Plan(0, 0, mounts=(), spare=True),
    wire.Plan(1, 2, rung=2, mounts=EVERY_MOUNT, limits=(1 << 20,) * 6),
]


def test_plan_decoder(fuzz):
    steps = [wire.mount(kind, "a", "/b") for kind in (0, 4, 13, 15)]
    seeds = [b"\0" + wire.frame(plan.encode()) for plan in PLANS]
    seeds.append(b"\0" + wire.frame(wire.Plan(1, 1, bwrap=True).encode()) + wire.bwrap_frame(steps))
    seeds.append(b"\2" + wire.Command().frame())
    accepted = int(fuzz("plan", SOURCES, seeds))
    assert accepted > 100, "the seeds no longer match the format, so little was tried"
