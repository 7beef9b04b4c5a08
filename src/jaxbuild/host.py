"""Runs commands and writes files on the machine that builds."""

import getpass
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ParamSpec, TypeVar

from jaxbuild.errors import JaxbuildError
from jaxbuild.runner.files import write_atomically
from jaxbuild.runner.redaction import redact

NOT_FOUND = 127
TIMED_OUT = 124
P = ParamSpec("P")
T = TypeVar("T")


def call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function of `runner/` or of the standard library there. Plain values go in and out."""
    return function(*args, **kwargs)


def environ() -> Mapping[str, str]:
    return os.environ


def user() -> str:
    return getpass.getuser()


def home() -> Path:
    return Path.home()


def run(
    argv: Sequence[str],
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout: float = 120,
) -> subprocess.CompletedProcess[str]:
    """Run a command to its end. A missing or hanging program is a failed command too."""
    try:
        return subprocess.run(
            argv,
            input=stdin,
            env=env,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        message = f"{argv[0]} was not found on PATH ({os.environ.get('PATH', '')})"
        return subprocess.CompletedProcess(argv, NOT_FOUND, "", message)
    except subprocess.TimeoutExpired:
        message = redact(f"{shlex.join(argv)} gave no answer in {timeout:.0f} s")
        return subprocess.CompletedProcess(argv, TIMED_OUT, "", message)


def start(argv: Sequence[str], log: Path, env: Mapping[str, str]) -> int:
    """Start a command in a session of its own, so that it can outlive jaxbuild; return its id."""
    return os.posix_spawnp(
        argv[0],
        list(argv),
        env,
        setsid=True,
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ],
    )


def write(path: Path, text: str) -> None:
    """Replace a file in one step. Scripts come out executable."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(str(path), text.encode(), executable=text.startswith("#!"))
    except OSError as problem:
        raise JaxbuildError(f"Cannot write {path}: {problem.strerror}.") from problem


def read(path: Path) -> bytes:
    return path.read_bytes()


def tail(path: Path, size: int, start: int = 0) -> str:
    """The last `size` bytes, but none before `start`, of a file that may not exist yet."""
    try:
        with path.open("rb") as file:
            file.seek(max(start, file.seek(0, os.SEEK_END) - size))
            return file.read(size).decode(errors="replace")
    except FileNotFoundError:
        return ""
