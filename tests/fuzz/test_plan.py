"""The builder holds capabilities while it decodes what a caller sent."""

from support import wire

SOURCES = [
    "launcher/builder/protocol.c",
    "plan/wire.c",
    "plan/plan.c",
    "plan/limit.c",
    "launcher/heritage.c",
    "launcher/custom/allowed.c",
]

EVERY_MOUNT = [wire.mount(kind, "/a", "/b", flags=1 << kind % 5) for kind in range(wire.HIDE + 1)]
PLANS = [
    wire.Plan(1, 1),
    wire.Plan(0, 0, streams=0, level=None, mounts=(), argv=(), environment=()),
    wire.Plan(1, 2, streams=0b111, agent="a", rung=2, mounts=EVERY_MOUNT, limits=(1 << 20,) * 6),
    wire.Plan(1, 1, custom=True, mounts=[wire.mount(kind, "a", "/b") for kind in (0, 11, 17, 19)]),
]


def test_plan_decoder(fuzz):
    seeds = [bytes([plan.streams.bit_count()]) + wire.frame(plan.encode()) for plan in PLANS]
    accepted = int(fuzz("plan", SOURCES, seeds))
    assert accepted > 100, "the seeds no longer match the format, so little was tried"
