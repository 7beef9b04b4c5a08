"""Talks to Slurm, in the output formats that are the same from 20.11 on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxbuild import host
from jaxbuild.diagnosis import explain
from jaxbuild.errors import JaxbuildError
from jaxbuild.facts.model import Cluster, Partition
from jaxbuild.findings import Finding, error
from jaxbuild.onsite import runs
from jaxbuild.plan.jobs import minutes

JOB_PREFIX = "jaxbuild-"
# Any other state, such as SUSPENDED or one that a later Slurm adds, may still go on.
_FINAL = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
_USER_DEFAULTS = ("account", "partition", "qos", "constraint", "reservation")
_CLIENT_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


@dataclass(frozen=True)
class JobState:
    name: str
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        return self.name in _FINAL.split()

    @property
    def is_running(self) -> bool:
        return self.name in ("RUNNING", "COMPLETING")


def _environment(script: str = "") -> dict[str, str]:
    """Less what would overrule our options, or leak from a job that jaxbuild itself runs in."""
    kept = {f"SBATCH_{o.upper()}" for o in _USER_DEFAULTS if f"#SBATCH --{o}=" not in script}
    return {
        name: value
        for name, value in host.environ().items()
        if not re.match("SBATCH_|SLURM_|SRUN_|SQUEUE_|SINFO_|SACCT_|SCANCEL_", name)
        or name in (*kept, *_CLIENT_SETTINGS)
    }


def _rows(*argv: str) -> list[list[str]] | None:
    answer = host.run(argv, env=_environment(), timeout=60)
    return (
        [line.split("|") for line in answer.stdout.splitlines()] if not answer.returncode else None
    )


def cluster() -> Cluster:
    sinfo = ["sinfo", "--all", "--noheader", "--exact", "--format=%P|%l|%c"]
    answer = host.run(sinfo, env=_environment(), timeout=60)
    if answer.returncode:
        return Cluster(problem=" ".join(answer.stderr.split())[:300] or "sinfo failed")
    partitions: dict[str, Partition] = {}
    for marked, limit, count in (line.split("|") for line in answer.stdout.splitlines()):
        name = marked.rstrip("*")
        cpus = max(int(count.rstrip("+")), partitions[name].cpus if name in partitions else 0)
        allowed = minutes(limit) if limit[:1].isdigit() else None
        partitions[name] = Partition(name, allowed, cpus, marked.endswith("*"))
    associations = ("show", "associations", f"user={host.user()}", "format=account")
    accounts = _rows("sacctmgr", "--noheader", "--parsable2", *associations) or []
    return Cluster(list(partitions.values()), sorted({row[0] for row in accounts if row[0]}))


def _refusal(name: str, output: str) -> Finding:
    known = next(iter(explain(output)), None)
    evidence = f"Slurm refuses the {name} job: {' '.join(output.split())}"
    fix = "Correct the [slurm] tables of the recipe, or override them with --set."
    return error(known.cause if known else "slurm-refused", evidence, known.fix if known else fix)


def try_out(name: str, script: str) -> list[Finding]:
    """Ask whether Slurm would take a job, without submitting it."""
    answer = host.run(["sbatch", "--test-only"], stdin=script, env=_environment(script))
    return [_refusal(name, answer.stderr)] if answer.returncode else []


def submit(script: Path, after: str = "", *, run: str = "", log: str = "") -> str:
    """With `run`, the job is noted in that folder, along with where its `log` begins."""
    argv = ["sbatch", "--parsable"]
    if after:
        # Without the second option a job behind a failed one waits for ever.
        argv += [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]
    env = _environment(host.read(script).decode())
    job, said = host.call(runs.submit, run, str(script), log, argv, env)
    if not job:
        raise JaxbuildError(f"Could not submit {script}.", [_refusal(script.stem, said)])
    return job


def states(job_ids: Iterable[str]) -> dict[str, JobState] | None:
    """By job, and by "JOB_TASK" for an array. A job that Slurm has forgotten is left out.

    None if Slurm does not answer.
    """
    wanted = set(job_ids)
    if not wanted:
        return {}
    # By user, since squeue fails on an id that it no longer knows.
    listing = ("--all", "--array", "--states=all", f"--user={host.user()}")
    rows = _rows("squeue", "--noheader", *listing, "--format=%i|%T|%j|%r")
    if rows is None:
        return None
    if gone := wanted - {row[0].partition("_")[0] for row in rows}:
        plain = ("--noheader", "--parsable2", "--allocations", "--format=JobID,State,JobName")
        history = _rows("sacct", *plain, f"--jobs={','.join(sorted(gone))}") or []
        # The queue is the authority on what is alive; accounting can lag behind it for good.
        rows += [row for row in history if JobState(row[1].partition(" ")[0]).has_ended]
    return {
        row[0]: JobState(row[1].partition(" ")[0], row[3] if len(row) == 4 else "")
        for row in rows
        # Slurm reuses ids, and another cluster that shares the home has its own.
        if row[0].partition("_")[0] in wanted and row[2].startswith(JOB_PREFIX)
    }


def cancel(job_ids: Sequence[str]) -> None:
    answer = host.run(["scancel", *job_ids], env=_environment()) if job_ids else None
    if answer and answer.returncode:
        raise JaxbuildError(f"scancel failed: {answer.stderr.strip()}")
