"""logs: copies a build's logs out, in the order of its steps, a piece at a time."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from jaxbuild.errors import BadInput
from jaxbuild.records import status as statuses
from jaxbuild.records.run import Run
from jaxbuild.text import did_you_mean

_PIECE = 1 << 20
_SECONDS_BETWEEN_SLURM_POLLS = 30


def _logs(runs: Sequence[Run], step: str | None) -> list[Path]:
    paths = []
    for run in runs:
        planned = [
            path
            for stage in run.stages()
            for suffix in stage.suffixes
            for path in (run.job_log(stage, suffix), *(run.log(s + suffix) for s in stage.titles))
        ]
        # A plan that takes finished wheels no longer lists the steps that made them.
        earlier = sorted(set(run.folder.glob("logs/*.log")) - set(planned), key=_modified)
        paths += earlier + planned
    chosen = [path for path in paths if step in (None, path.stem, path.stem.partition("-")[0])]
    if step and not chosen:
        names = dict.fromkeys(path.stem for path in paths if not path.stem.endswith(".job"))
        raise BadInput(f"There is no step {step}. {did_you_mean(step, names)}")
    return chosen


def _modified(path: Path) -> float:
    return path.stat().st_mtime


def copy_logs(runs: Sequence[Run], output: BinaryIO, *, step: str | None, follow: bool) -> None:
    copied: dict[Path, int] = {}
    current = None
    queue, asked = statuses.ask_slurm(runs) if follow else {}, time.monotonic()
    while True:
        # Looked at first, so that what is written before the end is still copied.
        going = follow and any(statuses.inspect(run, queue).is_active for run in runs)
        for path in filter(Path.exists, _logs(runs, step)):
            with path.open("rb") as log:
                log.seek(copied.get(path, 0))
                while piece := log.read(_PIECE):
                    if path != current:
                        output.write(f"==> {path}\n".encode())
                        current = path
                    output.write(piece)
                copied[path] = log.tell()
        output.flush()
        if not going:
            return
        time.sleep(0.5)
        if time.monotonic() - asked > _SECONDS_BETWEEN_SLURM_POLLS:
            queue, asked = statuses.ask_slurm(runs), time.monotonic()
