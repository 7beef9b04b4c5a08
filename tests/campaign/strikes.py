"""The faults. Each lasts as long as its context, and yields whether it found its mark."""

import errno
import os
import subprocess
import time
from contextlib import contextmanager, nullcontext

from support.cluster import wait_for

from campaign.gate import is_of_a_run, is_runner
from campaign.lane import SIZES, kill


@contextmanager
def _scancel(lane):
    jobs = lane.jobs("R")
    if jobs:
        lane.user.shell(f"scancel {' '.join(jobs)}")
        wait_for(lambda: not set(jobs) & set(lane.jobs("R")), 30)
        time.sleep(1)  # the signal is on its way from the controller to the node
    yield bool(jobs)


@contextmanager
def _no_controller(lane):
    lane.slurm.stop("slurmctld")
    try:
        yield True
    finally:
        lane.slurm.start("slurmctld")
        lane.slurm.await_node()


@contextmanager
def _full(lane, name):
    disk = lane.folder / name

    def resize(size):
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)

    # Shrunk first, or the filling would take gigabytes of memory.
    space = os.statvfs(disk)
    resize((space.f_blocks - space.f_bfree) * space.f_frsize + (128 << 20))
    try:
        with open(disk / "filling", "wb", buffering=0) as filling:
            try:
                while True:
                    filling.write(bytes(1 << 20))
            except OSError as problem:
                refused = problem.errno == errno.ENOSPC
        yield refused
    finally:
        (disk / "filling").unlink()
        resize(SIZES[name])


def strike(kind, lane, command):
    """`command` is the running jaxbuild."""
    if kind.startswith("fill-"):
        return _full(lane, kind.removeprefix("fill-"))
    if kind == "kill-jaxbuild":
        return nullcontext(command.poll() is None and bool(kill([command])))
    if kind == "cut-ssh":
        return nullcontext(lane.sshd.cut())
    victims = {
        "kill-runner": is_runner,
        "kill-job": is_of_a_run,
        "kill-bazel": lambda process: process.exe().endswith("/java"),
    }
    if kind in victims:
        return nullcontext(bool(kill(lane.processes(victims[kind]))))
    return {"scancel": _scancel, "stop-controller": _no_controller}[kind](lane)
