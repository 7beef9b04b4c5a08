"""One type for every problem or remark. Its causes are listed in data/causes/."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
_WORST_FIRST = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    cause: str
    severity: Severity
    evidence: str
    fix: str


def error(cause: str, evidence: str, fix: str) -> Finding:
    return Finding(cause, "error", evidence, fix)


def warning(cause: str, evidence: str, fix: str) -> Finding:
    return Finding(cause, "warning", evidence, fix)


def note(cause: str, evidence: str, fix: str = "") -> Finding:
    return Finding(cause, "note", evidence, fix)


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each finding once, errors before warnings before notes."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda f: _WORST_FIRST.index(f.severity)))
