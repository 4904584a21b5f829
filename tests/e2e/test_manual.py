"""The man pages name all that the programs offer, and the manual's links lead somewhere."""

import re

import pytest

from support.help import options_in, pages
from support.mcp import Mcp
from support.places import TOP, program

pytestmark = pytest.mark.not_sanitized("it checks the manual, not the programs")


def section(page, heading=None):
    """A man page, or its part from that heading to the next of the same rank."""
    text = (TOP / f"man/{page}.scd").read_text()
    if not heading:
        return text
    rank = heading.split()[0]
    return re.split(rf"\n#{{1,{len(rank)}}} ", text.split(f"\n{heading}\n")[1])[0]


def missing(names, text):
    """Those of the names that the text has nowhere in bold or underlined."""
    assert names
    marked = re.findall(r"(?<![\w\\])([*_])(\S.*?)(?<!\\)\1(?!\w)", text, re.DOTALL)
    words = {word for _, span in marked for word in re.findall(r"[-.\w]+", span.replace("\\", ""))}
    return " ".join(sorted(set(names) - words))


def fields_of(value):
    if isinstance(value, dict):
        return [*value, *fields_of(list(value.values()))]
    return [name for each in value for name in fields_of(each)] if isinstance(value, list) else []


def table(source, name):
    """The text of a C array."""
    return (TOP / source).read_text().split(f"{name} = {{\n")[1].split("\n};")[0]


@pytest.mark.parametrize("page", ["osabox.1", "osaboxctl.8", "osaboxd.8"])
def test_commands_and_options(user, page):
    helps = pages(user, page.partition(".")[0])
    names = [name for words, text in helps for name in (*words[1:], *options_in(text))]
    assert missing(names, section(page)) == ""


def test_the_options_of_fetch(user):
    text = user.call(program("osabox-fetch"), "--help").check()
    options = re.findall(r"^  (-\S+)", text, re.MULTILINE)
    assert missing(options, section("osabox.1", "# FETCH")) == ""


def test_the_options_of_the_setup_script(user):
    text = user.call(program("osabox-setup-helper"), "--help").check()
    assert missing(re.findall(r"--[-a-z]+", text), section("osaboxd.8", "# SETTING IT UP")) == ""


def test_policy_keys():
    source = (TOP / "policy/keys.c").read_text()
    keys = re.findall(r'{ "(\w+)", (?:FIELD|LIMIT)\(', source)
    sections = re.findall(r'\[SECTION_\w+\] = { "(\w+)"', source)
    assert "approve_timeout" in keys and "source" in sections
    manual = section("osabox-policy.5")
    assert missing(keys, manual) == ""
    assert set(sections) == set(re.findall(r"(?:^##|\] and) \[(\w+)", manual, re.MULTILINE))


def test_socket_methods_and_parameters():
    manual = section("osabox-socket.7")
    methods = re.findall(r'"(.*)"', table("gateway/rpc/call.c", "method_names[METHOD_COUNT]"))
    headings = re.findall(r"[.\w]+", " ".join(re.findall(r"^## .*", manual, re.MULTILINE)))
    assert sorted(methods) == sorted(headings)
    assert missing(re.findall(r'{ "(\w+)"', table("gateway/rpc/call.c", "known[]")), manual) == ""


def test_the_fields_that_the_socket_sends():
    """Those that it shares with the command line are in osabox(1)."""
    paths = [*TOP.glob("gateway/rpc/*.c"), *TOP.glob("run/session/*.c")]
    source = "".join(path.read_text() for path in paths)
    fields = re.findall(r'json_(?:object_set\w*|put_bytes)\([^,;]+,\s*"(\w+)"', source)
    for arguments in re.findall(r'json_pack\(\s*"[^"]*",(.*?);', source, re.DOTALL):
        fields += re.findall(r'"(\w+)",', arguments)
    assert {"dropped", "eof"} <= set(fields)
    of_json_rpc = {"jsonrpc", "method", "params", "error", "code"}
    never_sent = {"change", "more"}  # one is the log's, and the other is for `osabox mcp`
    manual = section("osabox-socket.7") + section("osabox.1")
    assert missing(set(fields) - of_json_rpc - never_sent, manual) == ""


def test_the_fields_of_a_result(user):
    result = user.run("--snapshot", "--why", "-c", "touch /usr/new").result
    assert result["hints"] and result["changes"]
    assert missing(fields_of(result), section("osabox.1", "# RESULT")) == ""


def test_the_fields_of_explain(user):
    plan = user.osabox("explain", "--json", "--level", "coding", "--allow", "a.test").json()
    assert missing(fields_of(plan), section("osabox.1", "# EXPLAIN")) == ""


def test_mcp_tools_with_their_arguments_and_results(user):
    user.add_to_policy(
        "[grant all]\nallow = a.test\nresolve = a.test=127.0.0.1:9\npublish = 8000\n"
    )
    server = Mcp(user, "--snapshot", "--grant", "all")
    server.close()
    listed = re.findall(
        r"^\tTOOL_(\w+),", (TOP / "gateway/mcp/catalog.h").read_text(), re.MULTILINE
    )
    assert {*server.tools, "count"} == {name.lower() for name in listed}
    names = list(server.tools)
    for tool in server.tools.values():
        names += [*tool["inputSchema"]["properties"], *tool["outputSchema"]["properties"]]
    assert missing(names, section("osabox.1", "# MCP")) == ""


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    dead = []
    for page in (TOP / "README.md", *TOP.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {path}#{anchor}")
    assert dead == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/(.*?)\)", (TOP / "README.md").read_text().split("## Manual")[1])
    assert sorted(listed) == sorted(page.name for page in TOP.glob("docs/*.md"))
