"""submit-tests: plans a test run, starts it, and reports on it."""

import os
import tarfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from jaxbuild import host, progress, scripts, slurm
from jaxbuild.build import Build
from jaxbuild.errors import BadInput, JaxbuildError
from jaxbuild.plan import tests
from jaxbuild.plan.model import Plan
from jaxbuild.plan.tests import TestFacts, TestRequest
from jaxbuild.records import status as statuses
from jaxbuild.records.record import Record
from jaxbuild.records.run import Run, Stage
from jaxbuild.report import formats, merge
from jaxbuild.report.merge import Report, Shard
from jaxbuild.runner import junit
from jaxbuild.work import launching, reusing
from jaxbuild.work.reusing import JobChoices


def _test_files(build: Build) -> dict[str, int]:
    if not os.path.exists(build.paths.tests_archive):
        return {}
    try:
        with tarfile.open(build.paths.tests_archive) as archive:
            members = archive.getmembers()
    except (tarfile.TarError, EOFError, OSError) as problem:
        raise JaxbuildError(f"{build.paths.tests_archive} is damaged: {problem}.") from None
    return {
        member.name: member.size
        for member in members
        if member.name.endswith("_test.py") or Path(member.name).match("test_*.py")
    }


def prepare(
    build: Build,
    request: TestRequest,
    choices: JobChoices,
    again: dict[str, Any] | None,
    *,
    dry_run: bool,
    at_site: bool = True,
) -> Plan:
    recipe = choices.recipe_for(build)
    job, findings = reusing.request_job(
        build, recipe, request.phase, here=choices.here, at_site=at_site
    )
    if request.shards > 1 and not job:
        raise BadInput("--shards needs Slurm: each shard is a task of a job array.")
    facts = TestFacts(
        _test_files(build),
        Run(Path(build.paths.record)).read("durations.json").get(request.suite, {}),
        os.path.exists(tests.ready_marker(build)),
        again,
    )
    stamp = "<time>" if dry_run else f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    folder = f"{build.paths.record}/tests/{stamp}"
    plan = tests.plan(build, recipe, request, job, facts, folder, findings)
    return plan if dry_run else launching.with_slurms_verdict(plan)


def _saved(request: TestRequest) -> dict[str, Any]:
    return asdict(request) | {"arguments": list(request.arguments)}


def start(record: Record, request: TestRequest, plan: Plan, after: str = "") -> Run:
    """Join the latest run if it is the same one and still going."""
    all_runs = Run(record.folder / "tests")
    all_runs.folder.mkdir(exist_ok=True)
    # One at a time: the first run installs what all of them share.
    with launching.starting(all_runs):
        for run in record.test_runs()[:1]:
            if (
                run.read("run.json").get("request") == _saved(request)
                and launching.look(run).is_active
            ):
                progress.say("The same tests are already on their way; joining them.")
                return run
        if os.path.exists(tests.ready_marker(record.build)):
            plan = replace(plan, scripts=plan.scripts[-1:])
        run = Run(Path(plan.folder))
        run.write("run.json", {"request": _saved(request)})
        with launching.starting(run):
            run.save_plan(scripts.to_json(plan))
            launching.start(run, after)
    return run


def latest(record: Record) -> Run:
    runs = record.test_runs()
    if not runs:
        raise JaxbuildError(f"No tests have been run on {record.id} yet.")
    return runs[0]


def what_failed(record: Record) -> tuple[TestRequest, dict[str, Any] | None]:
    """The latest run's request, and which of its tests did not pass; None if all did."""
    run = latest(record)
    if launching.look(run).is_active:
        raise JaxbuildError("The latest tests are still going. Wait, or `jaxbuild cancel` them.")
    report = merge.merge(str(run.folder), _shards(run, ask_slurm(run)))
    again = {"tests": report.to_run_again(), "lost": report.lost, "of": run.read("selection.json")}
    request = TestRequest(**run.read("run.json")["request"])
    return request, again if again["tests"] or again["lost"] else None


def ask_slurm(run: Run) -> statuses.Queue:
    return slurm.states(job.slurm_id for job in run.jobs() if job.slurm_id)


def _shards(run: Run, queue: statuses.Queue) -> list[Shard]:
    stage = run.stages()[-1]
    return [_shard(run, stage, number, queue) for number in range(len(stage.suffixes))]


def _shard(run: Run, stage: Stage, number: int, queue: statuses.Queue) -> Shard:
    proof, test = (step + stage.suffixes[number] for step in stage.titles)
    results = run.result(proof), run.result(test)
    listed = os.path.exists(junit.results_path(str(run.folder), number, "tests.json"))
    step = test if run.is_done(proof) else proof
    ending = statuses.ending(run, stage, step, queue)
    only_tests_failed = listed and ending.state == results[1].get("state") == "failed"
    problem = ""
    if not run.is_done(test) and not only_tests_failed:
        said = statuses.step_output(run, step).strip().splitlines()
        last_words = [line for line in said if "error:" in line.lower() and "srun" not in line][:1]
        causes = [cause.evidence for cause in statuses.causes(run, ending)] or last_words
        problem = causes[0] if causes and ending.state == "failed" else ending.detail
    started = results[0].get("started")
    seconds = sum(result.get("seconds", 0) for result in results)
    if started and results[1].get("state") == "running":  # killed before it could say
        seconds = run.log(test).stat().st_mtime - started
    return Shard(number, problem, started, round(seconds, 1), results[1].get("workers"))


def write_report(record: Record, run: Run, queue: statuses.Queue) -> Report:
    """For a run that has ended. Its durations balance the next one's shards."""
    report = merge.merge(str(run.folder), _shards(run, queue))
    suite = run.read("run.json")["request"]["suite"]
    formats.write_junit(report, str(run.folder), run.folder / "junit.xml")
    host.write(run.folder / "report.html", formats.html(report, f"{suite} tests of {record.id}"))
    run.write("summary.json", {"verdict": report.verdict, "counts": report.counts})
    known = record.run.read("durations.json")
    record.run.write("durations.json", known | {suite: known.get(suite, {}) | report.durations})
    return report
