"""Java, Maven, Chromium and `git push` through the proxy, with no set-up."""

import pytest

from support.coding import need
from support.origin_client import Egress
from support.origin_nginx import git

pytest_plugins = ["support.origin_fixtures", "support.coding"]

KEY = "ghp-Zq7vN2xLw9Rt4Bm8Kd3Hy6Fc"

GET = """
public class Get {
    public static void main(String[] urls) throws Exception {
        var client = java.net.http.HttpClient.newHttpClient();
        for (String url : urls) {
            var uri = java.net.URI.create(url);
            var request = java.net.http.HttpRequest.newBuilder(uri).build();
            var text = java.net.http.HttpResponse.BodyHandlers.ofString();
            System.out.print(client.send(request, text).body());
            uri.toURL().openStream().transferTo(System.out);
        }
        System.out.println(System.getProperty("mine"));
    }
}
"""

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>{}</artifactId><version>1</version>
<packaging>pom</packaging>{}</project>"""
PARENT = "<parent><groupId>test</groupId><artifactId>{}</artifactId><version>1</version></parent>"
REPOSITORY = """<repositories><repository><id>own</id><url>https://x.y.a.test/m2</url>
</repository></repositories>"""
PAGE = "<p id=p></p><script>p.textContent = 'sum ' + (40 + 2)</script>"


def large(test):
    test = pytest.mark.slow("it starts a large program")(test)
    return pytest.mark.not_sanitized("it needs a large package")(test)


@large
def test_java_reaches_inspected_wildcard_and_tunnelled_hosts(egress):
    need("javac")
    egress.grant(allow="a.test, *.a.test", tunnel="c.test")
    egress.caller.write("Get.java", GET)
    run = egress.caller.run(
        *["--level", "coding", "--env", "JAVA_TOOL_OPTIONS=-Dmine=kept", "-c"],
        "java Get.java https://a.test/ https://x.y.a.test/ https://c.test/",
    )
    assert run.check() == "hello" * 6 + "kept\n"


@large
def test_maven_downloads_from_central_and_from_a_wildcards_host(project, origin, certificates):
    need("mvn")
    top = "/maven2/test/top/1/top-1.pom"
    project.registry.serve(top, POM.format("top", "").encode())
    middle = POM.format("middle", PARENT.format("top")).encode()
    origin.routes = type(project.registry.routes)()
    origin.serve("/m2/test/middle/1/middle-1.pom", middle)
    project.user.add_to_policy(
        f"[grant own]\nallow = *.a.test\nresolve = *.a.test=127.0.0.1:{origin.port}\n"
        f"ca_file = {certificates.authority}\n"
    )
    project.user.write("pom.xml", POM.format("app", PARENT.format("middle") + REPOSITORY))
    assert "BUILD SUCCESS" in project.run("mvn -B validate", "maven", "own")
    assert top in project.registry.targets
    assert project.entries() == {"pom.xml"}


@large
def test_chromium_shows_a_local_page(project):
    need("chromium")
    project.user.write("page.html", PAGE)
    assert "sum 42" in project.run('chromium --headless --dump-dom "file://$PWD/page.html"')
    assert project.entries() == {"page.html"}


@large
def test_chromium_trusts_an_allowed_host(egress, origin):
    need("chromium")
    origin.serve("/page", PAGE.encode(), headers={"Content-Type": "text/html"})
    browse = "chromium --headless --dump-dom https://a.test/page"
    assert "sum 42" in egress.caller.run("--level", "coding", "-c", browse).check()
    assert not list(egress.caller.work.iterdir())


@pytest.mark.parametrize(
    ("level", "host", "login"),
    [("coding", "a.test", "x-access-token"), ("walled", "alice@x.y.a.test", "alice")],
)
def test_git_pushes_with_a_secret(user, nginx, certificates, level, host, login):
    web = Egress(user, nginx, certificates)
    path, directory = nginx.repository("private")
    nginx.admit(login, KEY)
    user.ctl("secret", "set", "forge", input=KEY).check()

    def push(switch, to=host):
        secret = f"[secret forge]\nenv = TOKEN\nhosts = a.test, *.a.test\ngit = {switch}\n"
        web.grant(secret, allow="a.test, *.a.test, c.test", secrets="forge")
        script = (
            f"git clone -q https://{to}/{path} one && cd one"
            " && git -c user.name=T -c user.email=t@a.test commit -q --allow-empty -m second"
            " && git push -q && git rev-parse HEAD"
        )
        return user.run("--level", level, "-c", script)

    assert push("no").status == push("yes", "c.test").status == 128
    run = push("yes")
    assert run.check().strip() == git("-C", directory, "rev-parse", "main")
    assert run.messages == "" and KEY not in web.audit_text
