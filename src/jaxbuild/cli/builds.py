"""The commands that look after existing builds."""

import sys
from typing import Any

import click

from jaxbuild.cli import options
from jaxbuild.errors import BadInput, JaxbuildError


@click.command()
@options.build
@options.host
@options.root
@options.as_json
def status(reference: str | None, root: str | None, as_json: bool) -> None:
    """Show every build, the latest first, or BUILD alone.

    The list has each build's latest test run; BUILD comes with all of its own.
    """
    from jaxbuild import host
    from jaxbuild.cli import outcomes, output
    from jaxbuild.records import record as records
    from jaxbuild.records import status as statuses

    shown = [records.find(reference, root)] if reference else records.known(root)
    latest = host.each(lambda record: record.test_runs()[: None if reference else 1], shown)
    tests = dict(zip(shown, latest, strict=True))
    now, queue = statuses.survey([run for record in shown for run in (record.run, *tests[record])])

    def describe(record: records.Record) -> dict[str, Any]:
        runs = [outcomes.test_run_json(record, run, now[run], queue) for run in tests[record]]
        return outcomes.build_json(record, now[record.run]) | {"tests": runs}

    builds = host.each(describe, shown)
    if shown:
        causes = statuses.causes(shown[0].run, now[shown[0].run])
        builds[0]["findings"] = output.findings_json(causes)
    if as_json:
        output.print_json({"builds": builds})
    elif builds:
        output.table([("BUILD", "STATE", "")] + [r for b in builds for r in outcomes.rows(b)])
        output.findings(causes, err=False)
    else:
        output.echo(records.NONE_YET)


@click.command()
@options.build
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the work ends.")
@click.option("--step", metavar="NAME", help="Only this step, such as compile or test.")
@options.host
@options.root
def logs(reference: str | None, follow: bool, step: str | None, root: str | None) -> None:
    """Print the logs of BUILD and of its latest test run."""
    from jaxbuild.records import record as records
    from jaxbuild.work import reading

    record = records.find(reference, root)
    runs = [record.run, *record.test_runs()[:1]]
    reading.copy_logs(runs, sys.stdout.buffer, step=step, follow=follow)


@click.command()
@options.build
@options.host
@options.root
def cancel(reference: str | None, root: str | None) -> None:
    """Stop BUILD and its test runs. The same from-source command goes on later."""
    from jaxbuild.records import record as records
    from jaxbuild.work import launching

    record = records.find(reference, root)
    active = [run for run in (*record.test_runs(), record.run) if launching.look(run).is_active]
    for run in active or [record.run]:
        launching.cancel(run)
    for run in active:
        click.echo(f"Cancelled {'the build' if run == record.run else 'the tests of'} {record.id}.")
    if not active:
        click.echo(f"Nothing of {record.id} is queued or running.")


@click.command()
@options.build
@click.option("--all", "every", is_flag=True, help="Every build that is not queued or running.")
@click.option("--env", is_flag=True, help="Also the environment and record: forget the build.")
@click.option("--downloads", is_flag=True, help="Also your cached downloads, and Bazel itself.")
@click.option("--force", is_flag=True, help="With --env: even if a profile or module uses it.")
@options.host
@options.root
@options.dry_run
@options.as_json
def clean(
    reference: str | None,
    every: bool,
    env: bool,
    downloads: bool,
    force: bool,
    root: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Remove BUILD's sources and Bazel output. Show what each part takes.

    The environment goes on working. The project's wheel store and Bazel cache are left alone.
    """
    from jaxbuild import progress
    from jaxbuild.cli import output
    from jaxbuild.records import record as records
    from jaxbuild.work import cleaning

    if every and reference:
        raise BadInput("Give either BUILD or --all.")
    chosen = records.known(root) if every else [records.find(reference, root)]
    choices = cleaning.choose(chosen, env=env, downloads=downloads, force=force)
    refusals = [choice.refusal for choice in choices if choice.refusal]
    if refusals and not every:
        raise JaxbuildError(f"Nothing was removed: {refusals[0]}")
    parts: list[dict[str, Any]] = [
        {
            "folder": str(c.part.folder),
            "what": c.part.what,
            "bytes": c.part.size(),
            "removed": c.remove,
        }
        for c in choices
    ]
    if not dry_run:
        cleaning.carry_out(choices)
    for refusal in dict.fromkeys(refusals):
        progress.say(f"Kept: {refusal}")
    if as_json:
        output.print_json(
            {"parts": parts} | ({"steps": [], "files": {}, "findings": []} if dry_run else {})
        )
        return
    verb = {True: "would remove" if dry_run else "removed", False: "kept"}
    output.table(
        [(verb[p["removed"]], progress.size(p["bytes"]), p["what"], p["folder"]) for p in parts]
    )


@click.command()
@options.build
@options.recipe
@options.here
@options.no_wait
@options.host
@options.root
@options.dry_run
@options.as_json
def verify(
    reference: str | None,
    site: options.Site,
    here: bool,
    no_wait: bool,
    root: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Prove again that BUILD imports and computes on its device."""
    from jaxbuild.cli import outcomes, output
    from jaxbuild.records import record as records
    from jaxbuild.work import launching, reusing, verifying

    record = records.find(reference, root)
    layers = site.layers(root)
    plan = verifying.prepare(record, reusing.JobChoices(site.recipe_name, layers, here))
    if dry_run:
        output.dry_run(plan, as_json=as_json)
    output.announce(launching.with_slurms_verdict(plan))
    verifying.start(record, plan)
    now = launching.look(record.run) if no_wait else launching.follow(record.run)
    outcomes.build_ended(record, now, as_json=as_json)
