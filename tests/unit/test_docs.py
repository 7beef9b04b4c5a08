import re
import shlex
from pathlib import Path

import pytest

from jaxbuild.cli import main
from jaxbuild.recipe import validate

TOP = Path(__file__).parents[2]
TEXT = "\n".join(page.read_text() for page in [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))])


@pytest.mark.parametrize("recipe", re.findall(r"```toml\n(.*?)```", TEXT, re.S), ids=len)
def test_recipes_in_the_docs_plan_a_build(recipe, tmp_path, jaxbuild):
    (tmp_path / "site.toml").write_text(recipe)
    assert jaxbuild("recipes", "show", tmp_path / "site.toml").status == 0
    plan = jaxbuild("from-source", "--recipe", tmp_path / "site.toml", "--dry-run", "--json").json
    assert [finding for finding in plan["findings"] if finding["severity"] == "error"] == []


@pytest.mark.parametrize(
    "line",
    re.findall(
        r"^jaxbuild ([a-z-]+ .*?)(?: +#.*)?$",
        "\n".join(re.findall(r"```sh\n(.*?)```", TEXT, re.S)),
        re.M,
    ),
)
def test_commands_in_the_docs_parse(line):
    name, *words = shlex.split(line)
    command = main.commands[name]
    if name == "recipes":
        command = command.commands[words.pop(0)]
    assert command.make_context(name, words).params


def test_every_recipe_key_is_documented():
    keys = list(validate.keys())
    leaves = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    named = {re.sub(r"^slurm\.(compile\.|verify\.|test\.)?(?!requeues)", "", key) for key in leaves}
    page = (TOP / "docs/recipes.md").read_text()
    assert [key for key in named if f"`{key}`" not in page] == []
