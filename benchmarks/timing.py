"""Runs a command as one of the cluster's users, times it, and insists that it did its work."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_TIMER = """TIMEFORMAT=$'\\n%3R %3U %3S'; time "$@" """


def require(condition, otherwise):
    if not condition:
        sys.exit(f"Nothing to measure: {otherwise}")


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu: float  # without daemons, such as Bazel's server
    out: str


class Series(list):
    """Runs of one thing."""

    @property
    def median(self):
        return statistics.median(run.seconds for run in self)

    def __str__(self):
        digits = 3 if self.median < 1 else 2 if self.median < 10 else 1
        seconds = [run.seconds for run in self]
        spread = f"{min(seconds):.{digits}f} to {max(seconds):.{digits}f}, {len(self)} runs"
        return f"{self.median:.{digits}f} s ({spread if len(self) > 1 else 'one run'})"


def as_user(user, *words):
    identity = [f"--reuid={user.name}", f"--regid={user.name}", "--init-groups"]
    return ["setpriv", *identity, *map(str, words)]


def start(user, *words, **streams):
    argv = as_user(user, *words)
    return subprocess.Popen(argv, env=user.env, cwd=user.home, stdin=subprocess.DEVNULL, **streams)


def peak_megabytes(process):
    """The kernel's high-water mark, read until the process ends. wait4's takes in its children."""
    peak = 0
    while process.poll() is None:
        with suppress(OSError):
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.01)
    return peak * 1024 / 10**6


def run(user, *words, prints="", within=()):
    """`within` is a command that goes in front, as root. Neither it nor the shell is timed."""
    argv = [*within, *as_user(user, "bash", "-c", _TIMER, "timer", *words)]
    answer = subprocess.run(
        argv, env=user.env, cwd=user.home, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    output = answer.stdout + answer.stderr
    require(
        answer.returncode == 0 and prints in output,
        f"{shlex.join(map(str, words))} should print {prints!r} and succeed, but ended with "
        f"{answer.returncode}:\n{output[-4000:]}",
    )
    seconds, *cpu = map(float, answer.stderr.splitlines()[-1].split())
    return Timed(seconds, sum(cpu), answer.stdout)


def in_turn(rounds, sides):
    """A Series for each of the named functions. Who goes first alternates."""
    series = {name: Series() for name in sides}
    for number in range(rounds):
        for name in reversed(sides) if number % 2 else sides:
            os.sync()  # or one side would wait for the other's writes
            series[name].append(timed := sides[name]())
            print(f"{name}: {timed.seconds:.3f} s, {timed.cpu:.3f} s of CPU", file=sys.stderr)
    return series.values()
