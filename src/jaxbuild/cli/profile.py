from typing import Any

import click

from jaxbuild.cli import options
from jaxbuild.errors import BadInput


@click.command()
@options.build
@click.option("--install", is_flag=True, help="Keep the snippet in ~/.bash_profile.")
@click.option("--remove", is_flag=True, help="Take it out of ~/.bash_profile again.")
@click.option("--shell", type=click.Choice(["bash"]), expose_value=False, help="[default: bash]")
@options.recipe
@options.version
@options.root
@options.dry_run
@options.as_json
def profile(
    reference: str | None,
    install: bool,
    remove: bool,
    recipe_name: str | None,
    project: str | None,
    account: str | None,
    settings: tuple[str, ...],
    version: str | None,
    root: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Print the shell snippet that makes a build's JAX the one you use.

    For this shell only: eval "$(jaxbuild profile)"
    """
    from jaxbuild import scripts
    from jaxbuild.cli import output
    from jaxbuild.work import profile_file, reusing

    if remove and (install or reference):
        raise BadInput("--remove takes neither --install nor a BUILD.")
    snippet, build_id = "", None
    if not remove:
        choices = reusing.JobChoices(
            recipe_name, options.overrides(settings, project, account, root)
        )
        record = reusing.find_build(reference, version, choices, root)
        if not record and dry_run:
            build = reusing.foresee(version, choices).build
        else:
            build = reusing.required(record).build
        if record and not record.run.is_done("verify"):
            click.echo(f"warning: {build.id} has not been seen to work on its GPU.", err=True)
        snippet, build_id = scripts.profile(build), build.id

    result: dict[str, Any] = {"build": build_id, "snippet": snippet}
    message, path = snippet.rstrip("\n"), profile_file.path()
    files = {}
    if install or remove:
        old = profile_file.read()
        if install:
            new: bytes | None = profile_file.with_block(old, snippet)
            message = f"{path} now loads {build_id}. Log in again, or: source {path}"
        else:
            new = old and profile_file.without_block(old)
            message = (
                f"Took jaxbuild's block out of {path}. Shells that are open keep what they have."
            )
        if new == old:
            message = (
                f"{path} already loads {build_id}." if install else f"{path} has no jaxbuild block."
            )
        elif dry_run:
            files[str(path)] = (new or b"").decode(errors="replace")
            message = f"==> {path}\n{files[str(path)]}"
        elif backup := profile_file.replace(old, new):
            result["backup"] = str(backup)
            message += f"\nThe earlier file is {backup}."
        result |= {"file": str(path), "changed": new != old}
    if dry_run:
        result |= {"steps": [], "files": files or {str(path): snippet}, "findings": []}
    if as_json:
        output.print_json(result)
    else:
        click.echo(message)
