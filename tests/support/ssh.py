"""A real sshd in front of a user of the test cluster, and a laptop that logs in to it."""

import pwd
import secrets
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from support.cluster import RECIPE, User, free_port, wait_for

OUTSIDER = "jbt-laptop"
_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
PidFile none
StrictModes no
AuthorizedKeysFile {folder}/authorized_keys
AllowUsers {user.name}
SetEnv HOME={user.home}
UsePAM yes
PasswordAuthentication no
AuthenticationMethods {methods}
"""
_PAM = """
auth required pam_oath.so usersfile={folder}/oath window=20
account required pam_permit.so
session required pam_permit.so
"""
# The person at the keyboard: gives the next code, and notes that one was asked for.
_ASKPASS = """#!/bin/sh
echo "$1" >>~/asked
exec oathtool --counter="$(wc -l <~/asked)" {seed}
"""


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


@dataclass
class Sshd:
    folder: Path
    port: int
    user: User
    seed: str
    process: subprocess.Popen

    def count(self, words):
        return (self.folder / "log").read_text().count(words)

    @property
    def logins(self):
        return self.count("Accepted ")

    def sessions(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        found = []
        for process in children:
            with suppress(psutil.NoSuchProcess):
                found += [process] * (process.exe() == "/usr/sbin/sshd")
        return found

    def cut(self):
        """Drop every connection, and say whether there was one. New ones are still taken."""
        sessions = self.sessions()
        for process in sessions:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return bool(sessions)


@contextmanager
def sshd(cluster, user, *, second_factor=False):
    """The user's login has the site's variables, but nothing of jaxbuild on its PATH."""
    folder, port = cluster.folder(), free_port()
    new_key(folder / "host")
    (folder / "authorized_keys").touch()
    methods = "publickey,keyboard-interactive" if second_factor else "publickey"
    (folder / "config").write_text(_CONFIG.format(**locals()))
    seed = secrets.token_hex(20)
    (folder / "oath").touch(0o600)
    (folder / "oath").write_text(f"HOTP {user.name} - {seed}\n")
    env = user.env | {"PATH": user.env["PATH"].partition(":")[2]}
    exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in env.items())
    (user.home / ".profile").write_text(f"{exports}{user.init}\necho Welcome\n")

    # sshd names its PAM service after the name that it is started by.
    program = folder / f"jbt-sshd-{port}"
    program.symlink_to("/usr/sbin/sshd")
    pam = Path("/etc/pam.d", program.name)
    pam.write_text(_PAM.format(folder=folder))
    Path("/run/sshd").mkdir(exist_ok=True)
    (folder / "log").touch()
    with subprocess.Popen([program, "-D", "-f", folder / "config", "-E", folder / "log"]) as daemon:
        server = Sshd(folder, port, user, seed, daemon)
        try:
            wait_for(lambda: server.count("Server listening"), 20)
            yield server
        finally:
            server.cut()
            daemon.terminate()
            pam.unlink()


class Laptop(User):
    """An account outside the project, with jaxbuild but no modules and no Slurm."""

    def start(self, line, **env):
        # ssh takes the home from the password file, so each laptop mounts its own there.
        account = pwd.getpwnam(OUTSIDER)
        enter = f'mount --bind {self.home} "$HOME" && cd && exec "$@"'
        become = ["setpriv", f"--reuid={OUTSIDER}", f"--regid={OUTSIDER}", "--clear-groups"]
        shell = ["env", "--default-signal=INT", "bash", "-c", line]
        return subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", enter, "-", *become, *shell],
            env=self.env | {"HOME": account.pw_dir} | {k: str(v) for k, v in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def file(self, path):
        """A path that the laptop names, as the tests see it."""
        return self.home / Path(path).relative_to(pwd.getpwnam(OUTSIDER).pw_dir)

    def append(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)
        for each in (self.home, *self.home.rglob("*")):
            shutil.chown(each, OUTSIDER, OUTSIDER)

    def know(self, alias, server, *settings, host_key=None):
        """Add a Host to ~/.ssh/config. With `host_key` empty, known_hosts gets nothing."""
        lines = [f"Host {alias}", "HostName 127.0.0.1", f"Port {server.port}"]
        lines += [f"User {server.user.name}", "IdentityFile ~/.ssh/site_key", *settings]
        self.append(".ssh/config", "\n".join(lines) + "\n")
        if host_key != "":
            key = host_key or (server.folder / "host.pub").read_text()
            self.append(".ssh/known_hosts", f"[127.0.0.1]:{server.port} {key}")
        with (server.folder / "authorized_keys").open("a") as keys:
            keys.write((self.home / ".ssh/site_key.pub").read_text())

    def answer_codes(self, server):
        self.append("askpass", _ASKPASS.format(seed=server.seed))
        (self.home / "askpass").chmod(0o755)
        askpass = f"{pwd.getpwnam(OUTSIDER).pw_dir}/askpass"
        self.env |= {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"}

    @property
    def codes_asked(self):
        asked = self.home / "asked"
        return len(asked.read_text().splitlines()) if asked.exists() else 0


def laptop(cluster):
    home = Path(tempfile.mkdtemp(dir=cluster.state / "storage"))
    (home / ".ssh").mkdir(0o700)
    new_key(home / ".ssh/site_key")
    env = {"USER": OUTSIDER, "PATH": f"{cluster.state}/jaxbuild/bin:/usr/bin:/bin"}
    made = Laptop(OUTSIDER, home, env, "")
    made.append(".config/jaxbuild/recipes/site.toml", RECIPE)
    return made
