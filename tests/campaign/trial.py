"""One command, struck at one or more of its steps and repeated until it is through."""

from dataclasses import dataclass, field

from support.cluster import finished, wait_for

from campaign import checks, traps
from campaign.gate import gate
from campaign.lane import OWN_LINES
from campaign.schedule import Fault
from campaign.strikes import strike
from jaxbuild.records.run import Run

_PATIENCE = 900
_ENDS_THE_RUN = ("kill-runner", "kill-job", "scancel")


@dataclass
class Outcome:
    fault: Fault
    struck_at: str = ""  # the file that was being opened; empty if the fault did not strike
    effect: str = ""
    losses: list = field(default_factory=list)

    @property
    def verdict(self):
        return "LOST" if self.losses else "survived" if self.struck_at else "MISSED"


class _Lost(Exception):
    """The trial cannot go on."""


class Trial:
    def __init__(self, lane, words, faults):
        self._lane, self._words = lane, words
        self._outcomes = [Outcome(fault) for fault in faults]
        self._last = self._outcomes[0]  # the one that a loss is charged to
        self._command, self._command_was_struck = None, False
        self._left = [], set()

    def run(self):
        lane = self._lane
        with_block = lane.profile.read_bytes()
        self._first, self._final = {
            "profile --install": (OWN_LINES, with_block),
            "profile --remove": (with_block, OWN_LINES),
        }.get(self._last.fault.command, (with_block, with_block))
        lane.clear()
        lane.profile.write_bytes(self._first)
        self._earlier = checks.listing(lane.earlier)
        try:
            with gate(lane.mounts) as self._gate:
                self._strike_each()
            self._finish()
        except (_Lost, AssertionError) as problem:
            # A fault has been survived only once the command has succeeded.
            for outcome in self._outcomes[: self._outcomes.index(self._last) + 1]:
                outcome.losses.append(f"after fault {self._last.fault.number}: {problem}")
        finally:
            lane.stop_all()
            if self._command:
                self._command.kill()
                finished(self._command)
            lane.profile.write_bytes(with_block)
        return self._outcomes

    def _start(self):
        over_ssh = any(outcome.fault.kind == "cut-ssh" for outcome in self._outcomes)
        self._command = self._lane.start(self._words, over_ssh=over_ssh)
        self._command_was_struck = False

    def _has_ended(self):
        return self._command.poll() is not None

    def _end(self):
        """Only the command that a fault struck may fail."""
        wait_for(self._has_ended, _PATIENCE)
        status = finished(self._command).returncode
        if "A bug in jaxbuild" in self._lane.output() or (status and not self._command_was_struck):
            raise _Lost(f"the command ended with status {status}:\n{self._lane.output()}")
        if self._command_was_struck:
            self._last.effect = "killed" if status < 0 else f"exit {status}"
        self._command = None
        return status

    def _strike_each(self):
        waiting = [traps.trap_for(outcome.fault) for outcome in self._outcomes]
        self._gate.reset(waiting[0])
        for outcome, next_trap in zip(self._outcomes, [*waiting[1:], None], strict=True):
            if not self._reach(outcome.fault):
                return
            self._last.losses += checks.left_midway(self._lane, *self._left)
            self._strike(outcome, next_trap)
            self._check_what_was_there([self._first, self._final])

    def _reach(self, fault):
        """Have the command running and its step held; False if it got through without that."""
        while True:
            if not self._command:
                self._start()
            wait_for(lambda: self._has_ended() or self._is_at(fault), _PATIENCE)
            if not self._has_ended():
                return True
            if self._end() == 0:
                return False

    def _is_at(self, fault):
        if not self._gate.caught or not traps.is_run_by_the_runner(fault):
            return self._gate.caught
        # A repeated command has first to catch up with a run that went on without it.
        stages = Run(self._lane.record).stages()
        title = next(stage.title(fault.step) for stage in stages if fault.step in stage.titles)
        return f"...   {title}" in self._lane.output()

    def _is_past(self, fault):
        if traps.is_run_by_the_runner(fault):
            return Run(self._lane.record).is_done(fault.step)
        begun = "compile" if fault.step == "submit" else "[!.]*"
        return self._lane.record and any(self._lane.record.glob(f"steps/{begun}.json"))

    def _strike(self, outcome, next_trap):
        fault, lane, opening = outcome.fault, self._lane, self._gate.caught
        in_time = not self._is_past(fault)
        self._left = checks.workers(lane), checks.temporaries(lane)
        with strike(fault.kind, lane, self._command) as found_its_mark:
            outcome.struck_at = opening.name if in_time and found_its_mark else ""
            outcome.effect = "went on"
            self._last, self._command_was_struck = outcome, True
            if found_its_mark and fault.kind in _ENDS_THE_RUN:
                self._gate.reset()
                self._end()
            elif found_its_mark and fault.kind == "kill-jaxbuild":
                self._end()
            self._gate.reset(next_trap)
            if self._command:
                wait_for(lambda: self._has_ended() or self._is_past(fault), _PATIENCE)

    def _check_what_was_there(self, profiles):
        self._last.losses += checks.earlier_build(self._lane, self._earlier)
        self._last.losses += checks.profile(self._lane, profiles)

    def _finish(self):
        if self._command:
            self._end()
        self._start()
        self._end()
        if self._lane.profile.read_bytes() != self._final:
            self._last.losses.append("~/.bash_profile is not as the command should leave it")
        self._check_what_was_there([self._first, self._final])
        found = [*checks.left_at_the_end(self._lane), *checks.builds(self._lane)]
        for outcome in self._outcomes:
            outcome.losses += found if outcome.struck_at or outcome is self._last else []
