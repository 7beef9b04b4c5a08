"""A stand-in for JAX's repository, whose real compile needs the internet and many cores.

It is jax's sdist with a fake build.py and a small workspace. Real Bazel downloads, compiles a
little, and hands out the released wheels as if it had made them.
"""

import functools
import http.server
import io
import json
import shutil
import ssl
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jaxbuild import resources
from jaxbuild.release import table
from jaxbuild.runner.files import sha256

XLA = {
    "BUILD": 'exports_files(["xla.cc"])',
    "WORKSPACE": "",
    "xla.cc": '#include <cstdio>\nint main() { std::puts("generated"); }\n',
}


@dataclass
class Standin:
    tree: Path
    journal: Path  # a line for each action that really ran
    ca_bundle: Path

    def finished_actions(self):
        return self.journal.read_text().split()


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def _serving(folder, ca_bundle):
    """Over TLS on the login node's loopback, with a certificate as only a site would trust it."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=site"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    system = Path("/etc/ssl/certs/ca-certificates.crt")
    ca_bundle.write_text(system.read_text() + certificate.read_text())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    handler = functools.partial(_Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def standin(folder, released, version, *, gpu=False, slow_actions=0, copts=()):
    release, served = table.find(version), folder / "served"
    made = Standin(folder / f"jax-{version}", folder / "journal", folder / "ca-bundle.pem")
    served.mkdir()
    made.journal.touch()
    made.journal.chmod(0o666)
    wheels = sorted(released.glob(f"jax{'*' if gpu else 'lib'}-{version}-*.whl"))
    for wheel in wheels:
        (served / wheel.name).symlink_to(wheel)
    with tarfile.open(served / "xla.tar.gz", "w:gz") as archive:
        for name, text in XLA.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))

    subprocess.run(
        ["tar", "--no-same-owner", "-xf", released / f"jax-{version}.tar.gz", "-C", folder],
        check=True,
    )
    shutil.copytree(Path(__file__).with_name("standin_files"), made.tree, dirs_exist_ok=True)
    shutil.copytree(resources.PACKAGE / "rehearsal/stubs", made.tree / "stubs")
    described = {"flags": release.flags, "subcommand": release.has_subcommand}
    (made.tree / "build/release.json").write_text(json.dumps(described))
    options = ["--spawn_strategy=local"]
    if release.has_subcommand:
        stub = "rules_java_builtin=%workspace%/stubs/rules_java"
        options += ["--noenable_bzlmod", f"--override_repository={stub}"]
    (made.tree / ".bazelrc").write_text(f"build {' '.join(options)}\n")

    with _serving(served, made.ca_bundle) as url:
        settings = {
            "SERVER": url,
            "XLA_SHA256": sha256(str(served / "xla.tar.gz")),
            "WHEELS": [wheel.name for wheel in wheels],
            "SLOW_ACTIONS": slow_actions,
            "JOURNAL": str(made.journal),
            "COPTS": list(copts),
        }
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
        (made.tree / "settings.bzl").write_text("".join(lines))
        git = ["git", "-C", made.tree, "-c", "safe.directory=*", "-c", "user.name=test"]
        git += ["-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "-m", "Stand-in"], ["tag", release.tag]):
            subprocess.run([*git, *words], check=True, capture_output=True)
        yield made
