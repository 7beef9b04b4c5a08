"""doctor --on-node: runs the probe in a short GPU job."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jaxbuild import host, progress, scripts, slurm
from jaxbuild.doctor import probe
from jaxbuild.doctor.facts import Facts
from jaxbuild.errors import ConnectionLost, JaxbuildError
from jaxbuild.findings import has_error
from jaxbuild.onsite import disk
from jaxbuild.plan import environment, jobs
from jaxbuild.plan import site as sites
from jaxbuild.recipe.expand import PROJECT
from jaxbuild.recipe.schema import Recipe, Resources
from jaxbuild.runner import files
from jaxbuild.work import examining

_MINUTES = 5
_SLOWEST_POLL = 30
_OUTPUT_DELAY = 30  # a network file system can show a node's last write this late
_MOST_OUTPUT = 4 << 20


def _request(recipe: Recipe) -> Resources:
    """That of a build's verification, cut short."""
    cluster = slurm.cluster()
    needed = PROJECT in (recipe.slurm.account or "")
    project, findings = sites.choose_project(recipe.project, host.environ(), needed, True)
    account, remarks = sites.choose_account(recipe, project, host.environ(), cluster)
    request = jobs.resources(recipe, "verify", project=project, account=account, env=host.environ())
    request = jobs.at_most(request, _MINUTES)
    findings += [*remarks, *jobs.problems({"verify": request}, cluster)]
    if has_error(findings):
        raise JaxbuildError("No job was submitted.", findings)
    return request


def _remove(folder: str) -> None:
    with suppress(OSError, ConnectionLost):
        host.call(files.remove, folder)


@contextmanager
def _shared_folder(root: str | None) -> Iterator[Path]:
    """One that holds the probe, and that the node can see: /tmp is each node's own."""
    problems = []
    for place in [root] if root else dict.fromkeys(map(host.absolute, ("~", "."))):
        with ExitStack() as stack:
            try:
                folder = host.call(disk.temporary_folder, place, ".jaxbuild-doctor-")
                stack.callback(_remove, folder)
                source = examining.probe_source().encode()
                host.call(disk.write, {f"{folder}/probe.py": source, f"{folder}/logs/.keep": b""})
            except OSError as problem:
                problems.append(f"{place}: {problem.strerror}.")
                continue
            yield Path(folder)
            return
    raise JaxbuildError(f"{' '.join(problems)} Pass --root with a folder that the nodes share.")


def _await(job: str, log: Path) -> str:
    interval, told, ended = 0.5, "", 0.0
    while not ended:
        time.sleep(interval)
        interval = min(_SLOWEST_POLL, interval * 1.3)
        if (queue := slurm.states([job])) is None:
            continue
        state = queue.get(job)
        if not state or state.has_ended:
            ended = time.monotonic()
        elif not state.is_running and state.reason not in (told, "None"):
            told = state.reason
            progress.say(f"Waiting in the queue: {told}. Ctrl-C cancels the job.")
    may_be_late = not state or state.name == "COMPLETED"
    while probe.MARK not in (output := host.tail(log, _MOST_OUTPUT)):
        if not may_be_late or time.monotonic() - ended > _OUTPUT_DELAY:
            break
        time.sleep(0.5)
    if not output.strip():
        how = f"ended as {state.name}" if state else "is gone"
        raise JaxbuildError(
            f"Job {job} {how} and left no output. "
            "Pass --root with a folder that has room and that the nodes share."
        )
    return output


def on_node(python: str, recipe: Recipe, root: str | None) -> Facts:
    request = _request(recipe)
    with _shared_folder(root) as folder:
        name, script = f"{slurm.JOB_PREFIX}doctor", folder / "doctor.sbatch"
        text = scripts.render(
            "doctor.sbatch.j2",
            directives=[
                *jobs.directives(request, name=name, folder=str(folder), log="doctor.log"),
                *environment.modules(recipe, ()).directives,
            ],
            command=jobs.srun(request, [python, "-B", f"{folder}/probe.py", examining.question()]),
        )
        host.write(script, text)
        job = slurm.submit(script)
        try:
            progress.say(f"Submitted job {job} (doctor).")
            output = host.patiently(lambda: _await(job, folder / "logs" / "doctor.log"))
        except KeyboardInterrupt:
            slurm.cancel([job])
            raise
        except ConnectionLost:
            raise JaxbuildError(
                f"Lost the connection to {host.destination()}. Job {job} ends by itself, and "
                f"leaves {folder} for you to remove. Run the command again."
            ) from None
    return examining.read_answer(python, output, unseen=["system"])
