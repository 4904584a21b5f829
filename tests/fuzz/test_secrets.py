"""The vault's files, imported files, and the headers and replies that pass through a swap."""

from base64 import b64encode

from support import TOP

FIXTURES = TOP / "tests/fixtures/vault"


def test_vault(fuzz):
    key = (FIXTURES / "version-1.key").read_bytes()
    seeds = [
        key,
        key * 2,
        (FIXTURES / "version-1").read_bytes(),
        b"a\0a long value\0b\0another one\0",
    ]
    fuzz("vault", ["secrets/entries.c", "secrets/seal.c"], seeds, ["mbedcrypto"], longest=512)


def test_import(fuzz):
    seeds = [path.read_bytes() for path in sorted(FIXTURES.glob("sample.*"))]
    sources = ["secrets/import.c", "secrets/entries.c"]
    fuzz("secret_import", sources, seeds, ["jansson"], longest=512)


def test_swap(fuzz):
    texts = [b"user:<<placeholder>>", b'user:abab/abab/abab"c', b'abab%2Fabab%22c abab\\/abab\\"c']
    seeds = [b"\2" + form for text in texts for form in (text, b"Basic " + b64encode(text))]
    fuzz("swap", ["secrets/encoding.c", "secrets/swap.c"], seeds, ["mbedcrypto"], longest=256)
