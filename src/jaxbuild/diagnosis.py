"""Names the cause of a failure from a program's output, by the catalogue in data/causes.toml."""

import re
from functools import cache
from typing import Any

from jaxbuild import resources
from jaxbuild.findings import Finding, error

_HALF_OF_EVIDENCE = 220


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    return resources.data("causes")


def known(cause: str, evidence: str) -> Finding:
    entry = catalogue()[cause]
    return error(cause, f"{entry['summary']} {evidence}".strip(), entry["fix"])


def _first_sign(output: str) -> tuple[str, re.Match[str]] | None:
    """Of the first cause in the catalogue that shows, since later ones tend to be its symptoms."""
    for cause, entry in catalogue().items():
        if match := entry.get("signs") and re.search("|".join(entry["signs"]), output):
            return cause, match
    return None


def cause_of(output: str) -> str | None:
    found = _first_sign(output)
    return found[0] if found else None


def explain(output: str) -> list[Finding]:
    found = _first_sign(output)
    if not found:
        return []
    cause, match = found
    start = output.rfind("\n", 0, match.start()) + 1
    line = output[start : match.end()] + output[match.end() : match.end() + 200].partition("\n")[0]
    if len(line) > 2 * _HALF_OF_EVIDENCE:
        line = f"{line[:_HALF_OF_EVIDENCE]} ... {line[-_HALF_OF_EVIDENCE:]}"
    return [known(cause, f"The log says: {line.strip()}")]
