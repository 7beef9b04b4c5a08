"""Shares the trials out among lanes."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from shutil import rmtree

from support.standin import standin

from campaign import schedule
from campaign.lane import INSTALL, RELEASE, kill, lane
from campaign.trial import Trial

_TRIES = 3


@contextmanager
def commands(cluster, faults):
    """The words of each command that `faults` strike."""
    words = {"install": INSTALL}
    words |= {name: name.split() for name in schedule.KINDS if name.startswith("profile")}
    with ExitStack() as stack:
        if any(fault.command == "from-source" for fault in faults):
            folder = cluster.folder()
            stack.callback(rmtree, folder)
            jax = stack.enter_context(standin(folder, cluster.parts / "released", RELEASE))
            words["from-source"] = [
                *("from-source", "--recipe=site", "--cpu", f"--source={jax.tree}"),
                f"--bazel={cluster.parts}/bazel-6/bin/bazel",
                f"--set=network.ca_bundle={jax.ca_bundle}",
            ]
        yield words


def work_through(waiting, own_lane, words, tell):
    """`waiting` holds (faults, try). A fault that did not strike is tried again, and earlier."""
    while True:
        try:
            faults, attempt = waiting.popleft()
        except IndexError:
            return
        for outcome in Trial(own_lane, words[faults[0].command], faults).run():
            if own_lane.is_closing:
                return
            if outcome.verdict == "MISSED" and attempt < _TRIES:
                sooner = replace(outcome.fault, moment=outcome.fault.moment / attempt**2)
                waiting.appendleft(([sooner], attempt + 1))
            else:
                tell(outcome)


def run(cluster, faults, tell, *, lanes, per_build):
    waiting = deque((trial, 1) for trial in schedule.trials(faults, per_build))

    open_lanes = []

    def work():
        with lane(cluster) as own:
            open_lanes.append(own)
            work_through(waiting, own, words, tell)

    with commands(cluster, faults) as words, ThreadPoolExecutor(lanes) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(min(lanes, len(waiting)))]:
                worker.result()
        except BaseException:
            waiting.clear()
            for own in open_lanes:
                own.is_closing = True
                kill(own.processes())
            raise
