"""Which fault can strike which step, and the order that a seed gives them."""

import random
from dataclasses import dataclass
from itertools import islice

_ANY_STEP = "kill-jaxbuild kill-runner kill-job fill-project cut-ssh"
_IN_A_JOB = "scancel stop-controller"
_OF_A_PROFILE = dict.fromkeys(("backup", "write"), "kill-jaxbuild fill-home cut-ssh")
# In the order in which the steps run. A disk is filled only where the step writes to it.
KINDS = {
    "from-source": {
        "check": "kill-jaxbuild stop-controller",
        "start": "kill-jaxbuild fill-project fill-home cut-ssh",
        "source": f"{_ANY_STEP} fill-scratch",
        "bazel": f"{_ANY_STEP} fill-scratch kill-bazel",
        "environment": f"{_ANY_STEP} fill-scratch",
        "fetch": f"{_ANY_STEP} fill-scratch kill-bazel",
        "jax": f"{_ANY_STEP} fill-scratch",
        "packages": f"{_ANY_STEP} fill-scratch",
        "submit": "kill-jaxbuild fill-project stop-controller cut-ssh",
        "compile": f"{_ANY_STEP} fill-scratch kill-bazel {_IN_A_JOB}",
        "install": f"{_ANY_STEP} fill-scratch {_IN_A_JOB}",
        "verify": f"{_ANY_STEP} {_IN_A_JOB}",
    },
    "install": {
        "start": "kill-jaxbuild fill-project fill-home cut-ssh",
        "install": f"{_ANY_STEP} fill-scratch",
        "verify": _ANY_STEP,
    },
    "profile --install": _OF_A_PROFILE,
    "profile --remove": _OF_A_PROFILE,
}
CASES = [
    (command, step, kind)
    for command, steps in KINDS.items()
    for step, kinds in steps.items()
    for kind in kinds.split()
]


@dataclass(frozen=True)
class Fault:
    number: int
    command: str
    step: str
    kind: str
    moment: float  # how far into the step, from 0 to 1

    @property
    def position(self):
        return list(KINDS[self.command]).index(self.step)


def faults(seed, count):
    """Every case comes once before any comes again. A longer list starts with the shorter."""

    def endless(chance):
        while True:
            for case in chance.sample(CASES, len(CASES)):
                yield *case, chance.random()

    drawn = islice(endless(random.Random(seed)), count)
    return [Fault(number, *values) for number, values in enumerate(drawn, 1)]


def _can_share(one, other):
    first, second = sorted((one, other), key=lambda fault: fault.position)
    # Once the wheels exist, a repeated command needs no job.
    may_have_no_job = first.step in ("compile", "install") and second.kind in _IN_A_JOB.split()
    # Over SSH the recipe is read on the laptop, where nothing can hold jaxbuild.
    cannot_be_held = first.step == "check" and second.kind == "cut-ssh"
    both_compile = one.command == other.command == "from-source"
    return both_compile and one.step != other.step and not (may_have_no_job or cannot_be_held)


def trials(wanted, per_build):
    """Lists of faults for one build to take in a row, the longest first."""
    made = []
    for fault in wanted:
        open_ones = (trial for trial in made if len(trial) < per_build)
        trial = next((t for t in open_ones if all(_can_share(fault, f) for f in t)), None)
        if trial:
            trial.append(fault)
        else:
            made.append([fault])
    in_order = [sorted(trial, key=lambda fault: fault.position) for trial in made]
    return sorted(in_order, key=lambda trial: (list(KINDS).index(trial[0].command), -len(trial)))
