"""A part of a response cannot be searched for a key, and the whole must not pass for a part."""

import pytest

from support.origin_client import CURL, Egress

pytest_plugins = ["support.origin_fixtures"]

KEY = "sk-Zq7vN2xLw9Rt4Bm8Kd3Hy6Fc"
TEXT = f"0123456789 {KEY}"


def give_key(egress):
    """To a.test. c.test is allowed too."""
    egress.caller.ctl("secret", "set", "api", input=KEY).check()
    secret = "[secret api]\nenv = TOKEN\nhosts = a.test\n"
    egress.grant(secret, allow="a.test, c.test", secrets="api")
    return egress


@pytest.fixture
def web(user, nginx, certificates):
    nginx.put("ranged", TEXT)
    return give_key(Egress(user, nginx, certificates))


def test_a_part_is_refused_and_another_host_serves_it(web):
    with web.inside() as inside:
        for part in ("5-9", "0-3", "11-", "-4", "0-,5-9", "0-99999"):
            reply = inside.https().get("/ranged", f"Range: bytes={part}")
            assert reply.status == 403 and "without a Range header" in reply.text
        reply = inside.https("c.test").get("/ranged", "Range: bytes=5-9", host="c.test")
        assert (reply.status, reply.text) == (206, "56789")
    assert "Range" in inside.run.messages
    assert [line["reason"] for line in web.audit()] == ["range"] * 6 + [None]


@pytest.mark.parametrize("conditional", [False, True])
def test_a_client_that_can_take_the_whole_gets_it_scrubbed(web, conditional):
    with web.inside() as inside:
        client = inside.https()
        tag = client.get("/ranged", method="HEAD").headers["ETag"]
        headers = ["Range: bytes=12-", f"If-Range: {tag}"] if conditional else ["Range: bytes=0-"]
        reply = client.get("/ranged", *headers)
    assert (reply.status, reply.text) == (200, TEXT.replace(KEY, inside.env["TOKEN"]))


def test_ranges_are_not_offered(web):
    with web.inside() as inside:
        offers = [
            inside.https(host).get("/ranged", method="HEAD", host=host).headers["Accept-Ranges"]
            for host in ("a.test", "c.test")
        ]
    assert offers == ["none", "bytes"]


def test_a_resumed_download_fails_and_spoils_nothing(web):
    file = web.caller.write("ranged", TEXT[:5])
    run = web.sh("wget -q -c https://a.test/ranged")
    assert run.status != 0 and file.read_text() == TEXT[:5]


def test_pip_does_without_ranges(web, nginx):
    nginx.publish_wheel("lazy", "print('whole')")
    run = web.sh(
        "python3 -m pip install -q --disable-pip-version-check --retries 0 --use-feature fast-deps"
        " --index-url https://a.test/simple/ --target . lazy && python3 -m lazy"
    )
    assert run.check() == "whole\n"


def test_a_part_can_be_had_through_a_redirect(egress, origin):
    origin.redirect("/file", "https://c.test/stored")
    origin.serve("/stored", b"part", 206)
    assert give_key(egress).sh(f"{CURL} -L -r 4-7 https://a.test/file").check() == "part"
    assert [request.headers["Range"] for request in origin.requests] == [None, "bytes=4-7"]


def test_a_write_to_a_part_does_not_go_out_as_a_write_to_the_whole(egress, origin):
    requests = [f"-X PUT -H 'Range: bytes=4-7' https://{host}/" for host in ("a.test", "c.test")]
    assert give_key(egress).statuses(*requests) == [403, 200]
    assert [request.headers["Host"] for request in origin.requests] == ["c.test"]
