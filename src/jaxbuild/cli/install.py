import click

from jaxbuild.cli import options
from jaxbuild.errors import BadInput


@click.command()
@options.recipe
@options.version
@click.option(
    "--route",
    type=click.Choice(["wheels", "site-wheels", "conda", "source"], case_sensitive=False),
    help="Where JAX and CUDA come from.  [default: the first of these that fits]",
)
@options.gpu
@options.text_option("--cuda", metavar="MAJOR", help="Take only this major version of CUDA.")
@options.text_option(
    "--python", metavar="VERSION|PATH", help="The environment's Python.  [default: the recipe's]"
)
@click.option(
    "--installer",
    type=click.Choice(["uv", "pip"], case_sensitive=False),
    help="What installs wheels.  [default: uv where it can]",
)
@options.here
@options.no_wait
@options.host
@options.root
@options.dry_run
@options.as_json
def install(
    site: options.Site,
    version: str | None,
    route: str | None,
    cpu: bool,
    gpus: tuple[str, ...],
    installer: str | None,
    here: bool,
    no_wait: bool,
    root: str | None,
    dry_run: bool,
    as_json: bool,
    **typed: str | None,
) -> None:
    """Install a released JAX that fits, and verify it. Nothing is compiled.

    The result is a build like any other: profile, verify, submit-tests and clean take it.
    """
    from jaxbuild.cli import outcomes, output
    from jaxbuild.compat import spelling
    from jaxbuild.work import building, installing, launching, surveying

    given = surveying.read_options(cpu, gpus, **typed)
    if cpu and route == "site-wheels":
        raise BadInput("--cpu and --route site-wheels do not go together.")
    named = site.load(root, *given.layers())
    shared = {"--recipe": site.recipe_name, "--project": site.project, "--account": site.account}
    pairs = [*shared.items(), ("--root", root), *(("--set", each) for each in site.settings)]
    request = installing.Request(
        given,
        spelling.jax(version or named.recipe.jax) if version or named.recipe.jax else "",
        route or "",
        installer or "",
        here,
        [word for name, value in pairs if value for word in (name, value)],
    )
    planned = installing.prepare(named, request, dry_run=dry_run)
    if dry_run:
        output.dry_run(planned.plan, as_json=as_json)
    output.announce(planned.plan)
    building.start(planned)
    run = planned.record.run
    status = launching.look(run) if no_wait else launching.follow(run)
    outcomes.build_ended(planned.record, status, as_json=as_json)
