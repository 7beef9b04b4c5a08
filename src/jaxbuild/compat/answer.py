"""All that `compat` has to say of a machine: what fits, what does not, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxbuild.compat import advice, rules
from jaxbuild.compat.model import Situation, Verdict
from jaxbuild.findings import Finding
from jaxbuild.plan import checks, target


@dataclass(frozen=True)
class Answer:
    choices: Sequence[Verdict]  # the best first
    rejected: Sequence[Verdict]
    findings: Sequence[Finding]


def answer(situation: Situation, version: str) -> Answer:
    """An empty `version` asks about every release."""
    verdicts = rules.judge_all(situation, version)
    choices = [verdict for verdict in verdicts if verdict.fits]
    rejected = [v for v in verdicts if not v.fits] if version else advice.worth_telling(verdicts)
    findings = list(checks.modules(situation.machine, ()))
    if situation.backend == "cpu" and not situation.cpu and situation.recipe.gpu.backend == "auto":
        findings.append(target.no_gpu_found("these are for the CPU", "--gpu a100 --driver 535"))
    if not choices:
        findings += advice.ruled_out(version, verdicts, rules.judge_all(situation))
    elif version and choices[0].offer.route == "source":
        ready_made = [verdict for verdict in verdicts if verdict.offer.route != "source"]
        why = advice.ruled_out(version, ready_made, rules.judge_ready_made(situation))
        findings += [replace(finding, severity="note") for finding in why]
    elif not version:
        findings += advice.why_not_newer(choices[0], verdicts)
    return Answer(choices, rejected, findings)
