"""Starts a saved plan's scripts, follows them and stops them. Builds and test runs alike."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from jaxbuild import host, progress, scripts, slurm
from jaxbuild.errors import JaxbuildError
from jaxbuild.findings import has_error, worst_first
from jaxbuild.plan.model import Plan
from jaxbuild.records import status as statuses
from jaxbuild.records.run import Job, Run, Stage
from jaxbuild.records.status import Status
from jaxbuild.runner import locks, processes, supervise

_SLOWEST_SLURM_POLL = 60
_RESULT_DELAY = 60  # a network file system can show a node's last write this late
_SHOWN_LINES = 15


def with_slurms_verdict(plan: Plan) -> Plan:
    """Add what Slurm would refuse, unless planning has already faulted the request."""
    about_slurm = ("slurm-", "project-")
    if has_error(f for f in plan.findings if f.cause.startswith(about_slurm)):
        return plan
    files = scripts.files(plan)
    jobs = [(s.name, files.get(plan.path_of(s))) for s in plan.scripts if s.is_job]
    refusals = [f for name, text in jobs if text for f in slurm.try_out(name, text)]
    return replace(plan, findings=worst_first([*plan.findings, *refusals]))


def look(run: Run) -> Status:
    return statuses.inspect(run, statuses.ask_slurm([run]))


@contextmanager
def starting(run: Run) -> Iterator[None]:
    def tell() -> None:
        progress.say("Another jaxbuild is starting the same work; waiting for it.")

    with locks.hold(run.start_lock, tell):
        yield


def start(run: Run, after: str = "") -> str:
    """Start each script that has work left and is not at it. Return the last Slurm job's id.

    Scripts that run here are waited for, except the last. `after` is a job to queue behind.
    """
    stages, active = run.stages(), look(run).active
    for stage in stages:
        if all(map(run.is_done, stage.results)):
            continue
        job = active.get(stage.script) or _launch(run, stage, after)
        if stage.is_job:
            after = job.slurm_id
        elif stage is not stages[-1]:
            require_done(run, follow(run, until=stage))
    return after


def _launch(run: Run, stage: Stage, after: str) -> Job:
    if not run.runner_is_alive(stage):
        run.redo(name for name in stage.results if not run.is_done(name))
    log = run.job_log(stage)
    job = Job(stage.script, log_start=log.stat().st_size if log.exists() else 0)
    if stage.is_job:
        job = replace(job, slurm_id=slurm.submit(Path(stage.script), after))
        progress.say(f"Submitted job {job.slurm_id} ({stage.name}).")
    else:
        pid = host.start(["bash", stage.script], log, os.environ)
        job = replace(
            job, host=socket.gethostname(), pid=pid, started=processes.start_time(pid) or 0
        )
    run.save_jobs([*(other for other in run.jobs() if other.script != stage.script), job])
    return job


def follow(run: Run, until: Stage | None = None) -> Status:
    """Show progress until nothing is left to wait for, or the script `until` is done."""
    try:
        with progress.display() as display:
            return _follow(run, until, display)
    except KeyboardInterrupt:
        own = [job for job in run.jobs() if _is_child(job)]
        if own:
            progress.say("Stopping. What has finished is kept.")
            _stop(run, own)
        else:
            progress.say("The work goes on. See `jaxbuild status`; stop it with `jaxbuild cancel`.")
        raise


def _is_child(job: Job) -> bool:
    return statuses.is_alive(job, {}) and psutil.Process(job.pid).ppid() == os.getpid()


def _follow(run: Run, until: Stage | None, display: progress.Lines) -> Status:
    titles = {name: stage.title(name) for stage in run.stages() for name in stage.results}
    states = {name: run.result(name).get("state") for name in titles}
    queue = statuses.ask_slurm([run])
    asked, interval = time.monotonic(), 1.0
    while True:
        status = statuses.inspect(run, queue)
        before, states = states, {name: run.result(name).get("state") for name in titles}
        for name in titles:
            if states[name] == "done" and before[name] != "done":
                display.finished(titles[name], run.result(name).get("seconds", 0))
        if until and all(states[name] == "done" for name in until.results):
            _await_exit(run, until)
            return Status("done")
        if not status.is_active and not _result_may_be_late(status, asked):
            return status
        if status.is_active:
            _show(run, status, display)
        time.sleep(0.1 if not (status.stage and status.stage.is_job) else min(2, interval / 4))
        # Ask rarely while nothing changes: the controller serves the whole cluster.
        interval = 1.0 if states != before else interval
        if status.is_active and time.monotonic() - asked > interval:
            queue, asked = statuses.ask_slurm([run]), time.monotonic()
            interval = min(_SLOWEST_SLURM_POLL, interval * 1.5)


def _result_may_be_late(status: Status, asked: float) -> bool:
    return status.ended_as == "COMPLETED" and time.monotonic() - asked < _RESULT_DELAY


def _await_exit(run: Run, stage: Stage) -> None:
    while any(statuses.is_alive(job, {}) for job in run.jobs() if job.script == stage.script):
        time.sleep(0.02)


def _show(run: Run, status: Status, display: progress.Lines) -> None:
    if status.state == "queued":
        display.working(f"Waiting in the queue: {status.detail}", "")
    elif status.stage:
        start = run.result(status.step).get("log_start", 0)
        display.working(
            status.stage.title(status.step), host.tail(run.log(status.step), 8192, start)
        )


def require_done(run: Run, status: Status) -> None:
    if status.state != "done":
        raise JaxbuildError(describe_failure(run, status), statuses.causes(run, status))


def describe_failure(run: Run, status: Status) -> str:
    if not status.stage:
        return f"{run.folder}: {status.detail}."
    output, log = statuses.step_output(run, status.step), run.log(status.step)
    if not output.strip():
        output, log = statuses.job_output(run, status.stage, status.step), run.job_log(status.stage)
    message = f'Stopped at "{status.stage.title(status.step)}": {status.detail}.'
    if status.state == "cancelled" or not output.strip():
        return message
    if not statuses.causes(run, status):
        lines = output.strip().splitlines()[-_SHOWN_LINES:]
        message += "".join(f"\n  | {line[:300]}" for line in lines)
    return f"{message}\nThe full log is {log}."


def cancel(run: Run) -> bool:
    """Stop all that works on the run. Return whether there was anything."""
    queue = slurm.states(job.slurm_id for job in run.jobs() if job.slurm_id)
    alive = [job for job in run.jobs() if statuses.is_alive(job, queue)]
    elsewhere = [job.host for job in run.jobs() if job.host not in ("", socket.gethostname())]
    if not alive and elsewhere and any(map(run.runner_is_alive, run.stages())):
        raise JaxbuildError(f"It is running on {elsewhere[-1]}; cancel it there.")
    _stop(run, alive)
    return bool(alive)


def _stop(run: Run, jobs: list[Job]) -> None:
    slurm.cancel([job.slurm_id for job in jobs if job.slurm_id])
    if jobs:
        run.save_jobs(replace(job, cancelled=job.cancelled or job in jobs) for job in run.jobs())
    for job in jobs:
        if not job.slurm_id:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(job.pid)
                process.terminate()
                # The runner takes up to a minute to stop Bazel cleanly.
                deadline = time.monotonic() + 60
                while statuses.is_alive(job, {}) and time.monotonic() < deadline:
                    time.sleep(0.05)
                process.kill()
    lock = supervise.lock_path(str(run.folder))
    if not locks.is_held(lock):
        processes.stop_all(lock)
