import sys
from pathlib import Path

import click

from jaxbuild.cli import options
from jaxbuild.errors import BadInput, JaxbuildError


@click.command()
@options.text_option(
    "--python", metavar="PATH", help="A Python, or its environment.  [default: the one on PATH]"
)
@click.option("--on-node", is_flag=True, help="Check a GPU node, in a short job.")
@click.option(
    "--report",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    help="Write Markdown for a support ticket, to FILE or standard output.",
)
@options.recipe
@options.host
@options.root
@options.as_json
def doctor(
    python: str | None,
    on_node: bool,
    report: str | None,
    site: options.Site,
    root: str | None,
    as_json: bool,
) -> None:
    """Check a machine and the JAX of a Python. Changes nothing.

    The recipe, project, account and --root matter only to the job of --on-node.
    """
    from jaxbuild import host, progress
    from jaxbuild.cli import output
    from jaxbuild.doctor import ticket, verdict
    from jaxbuild.findings import has_error
    from jaxbuild.work import examining

    if as_json and report == "-":
        raise BadInput("With --json, give --report a FILE.")
    interpreter, facts = examining.find_python(python), None
    try:
        if on_node:
            from jaxbuild.work import examining_node

            facts = examining_node.on_node(interpreter, site.load(root).recipe, root)
        else:
            facts = examining.here(interpreter)
        found = verdict.judge(facts, needs_gpu=on_node, needs_jax=bool(python))
    except JaxbuildError as problem:
        if not problem.findings:
            raise
        progress.say(f"jaxbuild: {problem}")
        found = list(problem.findings)

    if as_json:
        output.print_json({"findings": output.findings_json(found)})
    elif report != "-":
        output.findings(found, err=False)
    if report:
        text = ticket.markdown(facts, found, [host.user()], host.environ())
        if report == "-":
            click.echo(text, nl=False)
        else:
            path = Path(report).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            progress.say(f"Wrote {report}.")
    sys.exit(1 if has_error(found) else 0)
