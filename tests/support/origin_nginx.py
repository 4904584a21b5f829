"""A real nginx on loopback, with files, git repositories, a Python index and an npm registry."""

import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import zipfile

from support.caller import WAIT_MAX, wait_until
from support.places import public_directory, remove_tree

CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_max_body_size 0;
    client_body_temp_path spool;
    fastcgi_temp_path spool;
    proxy_temp_path spool;
    scgi_temp_path spool;
    uwsgi_temp_path spool;
    types {{ text/html html; }}
    gzip on;
    gzip_types *;
    server {{
        listen 127.0.0.1:{port} ssl reuseport;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate {certificate};
        ssl_certificate_key {key};
        root files;
        absolute_redirect off;
        location /private/ {{
            auth_basic git;
            auth_basic_user_file users;
            include git.conf;
        }}
        location /git/ {{
            include git.conf;
        }}
    }}
}}
"""

GIT_CONFIG = """\
fastcgi_pass unix:{base}/git.sock;
fastcgi_param SCRIPT_FILENAME {backend};
fastcgi_param GIT_PROJECT_ROOT {base};
fastcgi_param GIT_HTTP_EXPORT_ALL "";
fastcgi_param REMOTE_USER somebody;
fastcgi_param PATH_INFO $uri;
fastcgi_param REQUEST_METHOD $request_method;
fastcgi_param QUERY_STRING $query_string;
fastcgi_param CONTENT_TYPE $content_type;
fastcgi_param CONTENT_LENGTH $content_length;
"""

ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "GIT_CONFIG_NOSYSTEM": "1"}


def find(name):
    return shutil.which(name, path=ENVIRONMENT["PATH"])


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@a.test"]
    output = subprocess.check_output(["git", *identity, *arguments], env=ENVIRONMENT, input=b"")
    return output.decode().strip()


class Nginx:
    """Repositories below /private/ ask for the password that admit() sets."""

    def __init__(self, certificates):
        self.base = public_directory()
        self._processes = []
        backend = f"{git('--exec-path')}/git-http-backend"
        (self.base / "git.conf").write_text(GIT_CONFIG.format(base=self.base, backend=backend))
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.base / "git.sock"))
            listener.listen()
            self._start("fcgiwrap", stdin=listener)
        # Holds the port until nginx has it, which is before it writes its pid.
        with socket.socket() as holder:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            holder.bind(("127.0.0.1", 0))
            self.port = holder.getsockname()[1]
            (self.base / "nginx.conf").write_text(
                CONFIG.format(
                    port=self.port, certificate=certificates["good"], key=certificates.key
                )
            )
            self._start("nginx", "-e", "stderr", "-p", self.base, "-c", "nginx.conf")
            wait_until((self.base / "nginx.pid").exists, "nginx to listen")

    def _start(self, name, *arguments, **options):
        defaults = {"env": ENVIRONMENT, "stdin": subprocess.DEVNULL, "cwd": self.base}
        self._processes.append(subprocess.Popen([find(name), *arguments], **defaults | options))

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait(WAIT_MAX)
        remove_tree(self.base)

    def put(self, path, content):
        path = self.base / "files" / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def admit(self, user, password):
        (self.base / "users").write_text(f"{user}:{{PLAIN}}{password}\n")

    def repository(self, area="git"):
        """A new one with one commit on `main`. Returns its URL's path, and its directory."""
        path = f"{area}/{os.urandom(4).hex()}.git"
        directory = self.base / path
        git("init", "-q", "--bare", "--template=", "-b", "main", directory)
        commit = git("-C", directory, "commit-tree", "-m", "first", git("-C", directory, "mktree"))
        git("-C", directory, "update-ref", "refs/heads/main", commit)
        return path, directory

    def publish_wheel(self, name, source):
        """In the index at /simple/."""
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        wheel, packed = f"{name}-1.0-py3-none-any.whl", io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(f"{name}.py", source)
            for file, text in files.items():
                archive.writestr(f"{name}-1.0.dist-info/{file}", text)
        self.put(f"simple/{name}/{wheel}", packed.getvalue())
        self.put(f"simple/{name}/index.html", f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')

    def publish_npm(self, name, source):
        """In the registry at https://a.test/npm/."""
        manifest, packed = {"name": name, "version": "1.0.0"}, io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for file, text in {"package.json": json.dumps(manifest), "index.js": source}.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        self.put(f"npm/{name}.tgz", packed.getvalue())
        versions = {"1.0.0": manifest | {"dist": {"tarball": f"https://a.test/npm/{name}.tgz"}}}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        self.put(f"npm/{name}", json.dumps(listing))
