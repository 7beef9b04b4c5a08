"""verify: proves an installed build again."""

from typing import Any

from jaxbuild import scripts
from jaxbuild.errors import JaxbuildError
from jaxbuild.plan import verification
from jaxbuild.plan.model import Plan
from jaxbuild.records.record import Record
from jaxbuild.work import launching, reusing
from jaxbuild.work.reusing import JobChoices


def prepare(record: Record, choices: JobChoices) -> Plan:
    build = record.build
    here = choices.here or build.backend == "cpu"
    job, findings = reusing.request_job(build, choices.recipe_for(build), "verify", here=here)
    script = verification.script(build, job)
    return Plan(build.paths.record, build.base_python, build.modules, [script], findings=findings)


def start(record: Record, plan: Plan) -> None:
    """The new step takes the old one's place in the build's plan, so its state follows."""
    run = record.run
    with launching.starting(run):
        status = launching.look(run)
        if status.is_active and status.step == "verify":
            return
        if status.is_active or not run.is_done("install"):
            raise JaxbuildError(f"The build {record.id} is not installed. See `jaxbuild status`.")
        saved: dict[str, Any] = run.read("plan.json")
        new = scripts.to_json(plan)
        kept = [step for step in saved.get("steps", ()) if step["name"] != "verify"]
        files = saved.get("files", {}) | new["files"]
        run.save_plan(saved | {"steps": kept + new["steps"], "files": files})
        run.save_jobs([])
        run.redo(["verify"])
        launching.start(run)
