import posixpath
import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from jaxbuild.cli import options
from jaxbuild.errors import BadInput
from jaxbuild.shells import MODULE_FORMATS, SHELLS

if TYPE_CHECKING:
    from jaxbuild.build import Build
    from jaxbuild.work.module_file import Place


@dataclass
class _Outcome:
    lines: list[str] = field(default_factory=list)
    json: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # what a dry run would write

    def would_write(self, path: object, content: bytes | None) -> None:
        self.files[str(path)] = (content or b"").decode(errors="replace")
        self.lines.append(f"==> {path}\n{self.files[str(path)]}")


@click.command()
@options.build
@click.option("--install", is_flag=True, help="Keep it in the start-up file or module folder.")
@click.option("--remove", is_flag=True, help="Take it out again.")
@click.option("--shell", type=click.Choice(list(SHELLS)), help="[default: bash]")
@click.option(
    "--format", "language", type=click.Choice(MODULE_FORMATS), help="A module file instead."
)
@options.text_option(
    "--module-dir",
    metavar="DIR",
    help="The module folder.  [default: modulefiles, in the build's project storage]",
)
@options.text_option(
    "--name", metavar="NAME[/VERSION]", help="The module's name.  [default: jaxbuild/BUILD]"
)
@options.recipe
@options.built_version
@options.host
@options.root
@options.dry_run
@options.as_json
def profile(
    reference: str | None,
    install: bool,
    remove: bool,
    shell: str | None,
    language: str | None,
    module_dir: str | None,
    name: str | None,
    site: options.Site,
    version: str | None,
    root: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Make a build's JAX the one you use. Prints or installs a shell snippet or a module file.

    \b
    For this shell only:
      bash   eval "$(jaxbuild profile)"
      zsh    eval "$(jaxbuild profile --shell zsh)"
      fish   jaxbuild profile --shell fish | source
      tcsh   jaxbuild profile --shell tcsh | source /dev/stdin
    """
    from jaxbuild.cli import output
    from jaxbuild.work import module_file, reusing

    if remove and (install or (reference and not language)):
        raise BadInput("--remove takes neither --install nor, without --format, a BUILD.")
    if shell and language:
        raise BadInput("A module file serves every shell: pass --format or --shell, not both.")
    if (module_dir or name) and not (language and (install or remove)):
        raise BadInput("--module-dir and --name go with --format, and --install or --remove.")
    build = None
    if language or not remove:
        choices = reusing.JobChoices(site.recipe_name, site.layers(root))
        record = reusing.find_build(reference, version, choices, root)
        if not record and dry_run:
            build = reusing.foresee(version, choices).build
        else:
            build = reusing.required(record).build
        if record and not remove and not record.run.is_done("verify"):
            click.echo(f"warning: {build.id} has not been seen to work on its GPU.", err=True)
        if build.modules.uenv and not remove:
            start = shlex.join(build.modules.uenv_command("start"))
            click.echo(f"note: this acts only inside the build's image: {start}", err=True)

    if build and language:
        place = module_file.place(build, language, module_dir, name)
        outcome = _module(build, place, install=install, remove=remove, dry_run=dry_run)
    else:
        outcome = _snippet(build, shell or "bash", edit=install or remove, dry_run=dry_run)
        if not shell:
            _hint_at_other_shells(install=install, remove=remove)
    if dry_run:
        outcome.json |= {"steps": [], "files": outcome.files, "findings": []}
    if as_json:
        output.print_json({"build": build and build.id} | outcome.json)
    else:
        click.echo("\n".join(outcome.lines))


def _hint_at_other_shells(*, install: bool, remove: bool) -> None:
    from jaxbuild import host
    from jaxbuild.work import profile_file

    own = posixpath.basename(host.environ().get("SHELL", ""))
    own = "tcsh" if own == "csh" else own
    if install and own in SHELLS and own != "bash":
        click.echo(f"note: this is for bash. For your login shell, add --shell {own}.", err=True)
    for other in profile_file.installed_shells() if remove else ():
        if other != "bash":
            click.echo(f"note: {other} has a block too; --shell {other} removes it.", err=True)


def _snippet(build: "Build | None", shell: str, *, edit: bool, dry_run: bool) -> _Outcome:
    """With no build, the edit is a removal."""
    from jaxbuild import activation, host
    from jaxbuild.work import profile_file

    snippet = activation.snippet(build, shell, at_start_up=edit) if build else ""
    outcome = _Outcome(json={"snippet": snippet})
    if not edit:
        outcome.lines.append(snippet.rstrip("\n"))
        outcome.files = {str(profile_file.path(shell)): snippet} if dry_run else {}
        return outcome
    for change in (
        [profile_file.installing(shell, snippet)] if build else profile_file.removing(shell)
    ):
        path = change.file
        outcome.json |= {"file": str(path), "changed": change.new != change.old}
        if change.new == change.old:
            state = f"already loads {build.id}" if build else "has no jaxbuild block"
            outcome.lines.append(f"{path} {state}.")
            outcome.files[str(path)] = snippet
            continue
        if dry_run:
            outcome.would_write(path, change.new)
            continue
        backup = profile_file.replace(change.old, change.new, shell, path)
        if build:
            now = SHELLS[shell].format(f"jaxbuild profile --shell {shell} {build.id}")
            now = f"source {path}" if shell == "bash" or host.destination() else now
            outcome.lines.append(
                f"{path}{host.where()} now loads {build.id}. Log in again, or: {now}"
            )
        else:
            outcome.lines.append(
                f"Took jaxbuild's block out of {path}. Shells that are open keep what they have."
            )
        if backup:
            outcome.json["backup"] = str(backup)
            outcome.lines.append(f"The earlier file is {backup}.")
    return outcome


def _module(
    build: "Build", place: "Place", *, install: bool, remove: bool, dry_run: bool
) -> _Outcome:
    from jaxbuild import activation, text
    from jaxbuild.work import module_file

    content = "" if remove else activation.module_file(build, place.language)
    outcome, path = _Outcome(json={"snippet": content}), text.shown(str(place.file))
    if not install and not remove:
        outcome.lines.append(content.rstrip("\n"))
        outcome.files[path] = content
        return outcome
    old, new = module_file.read(place.file), content.encode() or None
    folder = text.shown(str(place.folder))
    outcome.json |= {"file": path, "changed": new != old, "use": folder, "module": place.name}
    if new is None and old is None:
        outcome.lines.append(f"There is no {path}.")
    elif dry_run:
        outcome.would_write(path, new)
    elif new is None:
        module_file.remove(place.file)
        outcome.lines.append(f"Removed {path}.")
    else:
        for warning in module_file.install(build, place.file, new):
            click.echo(f"warning: {warning}", err=True)
        outcome.lines += [
            f"{path} loads {build.id}. You and your group get it with:",
            f"  module use {shlex.quote(folder)}",
            f"  module load {place.name}",
        ]
    return outcome
