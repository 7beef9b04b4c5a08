"""Finds the build that a later command means, and the Slurm request to make for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxbuild import host, progress
from jaxbuild.build import Build
from jaxbuild.errors import JaxbuildError
from jaxbuild.findings import Finding
from jaxbuild.plan import jobs
from jaxbuild.plan import site as sites
from jaxbuild.plan.target import Request
from jaxbuild.recipe import load
from jaxbuild.recipe.expand import PROJECT
from jaxbuild.recipe.schema import Phase, Recipe, Resources
from jaxbuild.records import record as records
from jaxbuild.records import status as statuses
from jaxbuild.records.record import USABLE, Record
from jaxbuild.release import table
from jaxbuild.work import building, launching


@dataclass(frozen=True)
class JobChoices:
    """What the command line says of where to run."""

    recipe: str | None = None
    overrides: Sequence[load.Layer] = ()
    here: bool = False

    def recipe_for(self, build: Build) -> Recipe:
        if self.recipe:
            return load.load(self.recipe, self.overrides).recipe
        return load.restore(build.recipe, f"{build.paths.record}/record.json", self.overrides)


def find_build(
    reference: str | None, version: str | None, choices: JobChoices, root: str | None
) -> Record | None:
    """The named build, or the latest that works and is not a rehearsal. None if there is none."""
    if reference:
        record = records.find(reference, root)
        state = record.state(launching.look(record.run))
        if record.build.is_rehearsal:
            raise JaxbuildError(f"{record.id} is a rehearsal: it holds no JAX.")
        if state not in USABLE:
            raise JaxbuildError(f"The build {record.id} is {state}. See `jaxbuild status`.")
        return record
    wanted = {
        "version": version and table.parse_version(version),
        "recipe_name": choices.recipe and load.load(choices.recipe, choices.overrides).name,
    }
    known = records.known(root)
    candidates = [
        record
        for record, saved in zip(known, host.each(lambda r: r.saved, known), strict=True)
        if saved.get("kind") != "rehearsal"
        and all(saved.get(key) == value for key, value in wanted.items() if value)
    ]
    queue = statuses.ask_slurm([record.run for record in candidates])
    for record in candidates:
        state = record.state(statuses.inspect(record.run, queue))
        if state in USABLE:
            return record
        progress.say(f"Passing over the build {record.id}, which is {state}.")
    return None


def required(record: Record | None) -> Record:
    if not record:
        raise JaxbuildError(
            f"There is no finished build to use (a rehearsal is not one). {records.MAKE_ONE}, or "
            "see what would happen with --dry-run."
        )
    return record


def foresee(version: str | None, choices: JobChoices) -> building.Planned:
    """The build that from-source would make, for a dry run before there is any."""
    named = load.load(choices.recipe, choices.overrides)
    return building.prepare(named, Request(version or "", here=choices.here), dry_run=True)


def request_job(
    build: Build, recipe: Recipe, phase: Phase, *, here: bool, at_site: bool = True
) -> tuple[Resources | None, list[Finding]]:
    cluster = building.ask_cluster(recipe, here=here, at_site=at_site)
    if not cluster:
        return None, []
    saved = load.restore(build.recipe, "record.json")
    project, account = build.project, build.account
    findings: list[Finding] = []
    changed = (recipe.project, recipe.slurm.account) != (saved.project, saved.slurm.account)
    if changed or PROJECT in account:
        rules = recipe.project.model_copy(update={"name": recipe.project.name or project})
        needed = PROJECT in (recipe.slurm.account or "")
        project, findings = sites.choose_project(rules, host.environ(), needed, at_site)
        account, remarks = sites.choose_account(recipe, project, host.environ(), cluster)
        findings += remarks
    job = jobs.resources(recipe, phase, project=project, account=account, env=host.environ())
    return job, [*findings, *jobs.problems({phase: job}, cluster)]
