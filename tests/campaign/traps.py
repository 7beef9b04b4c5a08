"""Knows each step by the files that it opens, and picks the opening at which a fault strikes.

A count of openings, unlike a delay, means the same on a busy machine and on an idle one.
"""

import re
from itertools import count

# Roughly how many files each step opens. Past the last, it is caught as it notes its result.
_OPENINGS = {
    "from-source": {
        "source": 550,
        "bazel": 1100,
        "environment": 7200,
        "fetch": 1100,
        "jax": 3600,
        "packages": 5400,
        "compile": 700,
        "install": 2400,
        "verify": 1000,
    },
    "install": {"install": 13500, "verify": 1100},
}
_OPENINGS_OF_BAZELS_SERVER = {"bazel": 12, "fetch": 480, "compile": 300}
_WRITES_AT_THE_START = 30


def is_run_by_the_runner(fault):
    return fault.step in _OPENINGS.get(fault.command, ())


def trap_for(fault):
    if is_run_by_the_runner(fault):
        return _within_step(fault)
    if fault.step == "submit":
        return _around_sbatch(after=fault.moment > 0.5 and fault.kind != "stop-controller")
    pattern, openings = {
        "check": (r"/site\.toml$", 1),
        "start": (r"\.tmp$", _WRITES_AT_THE_START),
        "backup": (r"bash_profile\.jaxbuild-backup", 1),
        "write": (r"\.bash_profile\.(?!jaxbuild-backup)[^/]+$", 1),
    }[fault.step]
    seen, wanted = count(), int(fault.moment * openings)
    return lambda o: not o.by_the_run and re.search(pattern, o.path) and next(seen) == wanted


def _within_step(fault):
    only_bazel = fault.kind == "kill-bazel"
    total = (_OPENINGS_OF_BAZELS_SERVER if only_bazel else _OPENINGS[fault.command])[fault.step]
    step, seen = "", 0

    def trap(opening):
        nonlocal step, seen
        if not opening.by_the_run:
            return False
        if log := re.search(r"/logs/(\w+)\.log$", opening.path):
            step, seen = log[1], 0
        elif step != fault.step or ".lock" in opening.name:
            return False
        elif f"/steps/.{step}.json." in opening.path:
            return seen > 0 and not only_bazel
        elif "/steps/" not in opening.path and (opening.program == "java" or not only_bazel):
            seen += 1
        return seen > fault.moment * total

    return trap


def _around_sbatch(after):
    """Before the job is submitted, or once it is and jaxbuild is about to note its id."""
    submitting = False

    def trap(opening):
        nonlocal submitting
        submitting |= opening.program == "sbatch" and opening.name == "compile.sbatch"
        return submitting and (not after or opening.name.startswith(".jobs.json."))

    return trap
