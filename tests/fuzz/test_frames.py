"""An origin that is given a secret chooses every byte of its WebSocket frames."""

KEY = b'abab/abab"c'
STREAMS = [
    b"\x81\x0b" + KEY,
    b"\x02\x04" + KEY[:4] + b"\x89\x0b" + KEY + b"\x00\x00\x80\x07" + KEY[4:],
    b"\x82\x7e\x00\x84" + KEY * 12,
    b"\x81\x7f" + len(KEY).to_bytes(8, "big") + KEY,
    b"\x88\x7b\x03\xe8" + KEY * 11,
]


def test_frames(fuzz):
    sources = ["netproxy/server/frames.c", "secrets/encoding.c", "secrets/swap.c"]
    seeds = [b"\2" + stream for stream in STREAMS]
    assert int(fuzz("frames", sources, seeds, ["mbedcrypto"], longest=192)) > 100
