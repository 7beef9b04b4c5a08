import click

from jaxbuild.cli import options
from jaxbuild.errors import BadInput


@click.group()
def recipes() -> None:
    """See the recipes, each of which describes a site."""


@recipes.command("list")
@options.as_json
@options.debug_option
def list_recipes(as_json: bool) -> None:
    """List the recipes that can be named, and mark this machine's."""
    from jaxbuild.cli import output
    from jaxbuild.recipe import load

    detected, rows = load.detect(), []
    for name, path in load.available().items():
        try:
            description = load.load(name).recipe.description
        except BadInput:
            description = f"not valid; see `jaxbuild recipes show {name}`"
        rows.append({"name": name, "description": description, "file": str(path)})
    if as_json:
        output.print_json(
            {"recipes": [row | {"detected": row["name"] == detected} for row in rows]}
        )
    else:
        output.table([("*" * (r["name"] == detected), r["name"], r["description"]) for r in rows])


@recipes.command()
@click.argument("name", metavar="[NAME|FILE]", required=False)
@options.recipe
@options.as_json
@options.debug_option
def show(
    name: str | None,
    recipe_name: str | None,
    project: str | None,
    account: str | None,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Print a recipe with all that it extends merged in, as TOML."""
    from jaxbuild.cli import output
    from jaxbuild.recipe import load, writing

    named = load.load(name or recipe_name, options.overrides(settings, project, account, None))
    values = named.recipe.model_dump(exclude_unset=True, exclude={"extends"})
    if as_json:
        output.print_json({"name": named.name, "recipe": values})
    else:
        click.echo("\n".join(writing.lines(values)))
