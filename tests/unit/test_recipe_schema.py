"""The JSON Schema for editors, and where `recipes show` says that values came from."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from jaxbuild.recipe import json_schema, validate

TOP = Path(__file__).parents[2]
SCHEMA = json.loads(json_schema.FILE.read_text())
EDITOR = jsonschema.Draft7Validator(SCHEMA)


def test_the_published_schema_is_current(jaxbuild):
    current = json_schema.generate((TOP / "docs/recipes.md").read_text())
    assert jaxbuild("recipes", "schema").out == current, "run scripts/schema"
    EDITOR.check_schema(SCHEMA)


def test_descriptions_are_the_manuals():
    tables = SCHEMA["properties"]
    assert tables["cudnn"]["properties"]["root"]["description"].startswith("Candidates: its prefix")
    assert "Cores" in tables["slurm"]["properties"]["test"]["properties"]["cpus"]["description"]


@pytest.mark.parametrize("file", sorted(TOP.glob("recipes/*.toml")), ids=lambda file: file.stem)
def test_every_shipped_recipe_is_valid(file):
    EDITOR.validate(tomllib.loads(file.read_text()))


@pytest.mark.parametrize(
    ("line", "is_valid"),
    [
        ("cuda.module = 'CUDA/12'", True),
        ("modules.load = 2024", True),
        ("modules.load = ['...', 2024]", True),
        ("python.version = 3.10", True),
        ("gpu.capabilities = [8.0, 'sm_90']", True),
        ("gpu.backend = 'CUDA'", True),
        ("cuda.origin = ''", True),
        ("cuda.origin = 'Bundled'", True),
        ("slurm.test = { time = 30, cpus = '8', gpus = 0, gpu_option = 'GRES' }", True),
        ("network.compute_nodes = 'yes'", True),
        ("env.set.OMP_NUM_THREADS = 4", True),
        ("cuda.modules = 'CUDA/12'", False),
        ("gpu.backend = 'opencl'", False),
        ("slurm.cpus = 0", False),
        ("slurm.cpus = 'many'", False),
        ("slurm = 'gpu'", False),
        ("description = ['a']", False),
        ("env.set.A = true", False),
    ],
)
def test_an_editor_and_jaxbuild_agree(line, is_valid):
    text = f"format = 1\n{line}"
    assert EDITOR.is_valid(tomllib.loads(text)) == is_valid
    assert bool(validate.problems("", tomllib.loads(text, parse_float=str))) != is_valid


def test_show_names_the_file_or_option_behind_each_value(jaxbuild, tmp_path):
    base, file = tmp_path / "base.toml", tmp_path / "site.toml"
    base.write_text("format = 1\nmodules.load = 'A'\nslurm.cpus = 2\nslurm.time = 5")
    file.write_text("format = 1\nextends = 'base.toml'\nmodules.load = ['...', 'B']")
    words = ["recipes", "show", file, "--set=slurm.cpus=3", "--project=p"]
    assert jaxbuild(*words, "--json").json["origins"] == {
        "format": [str(file)],
        "modules.load": [str(base), str(file)],
        "project.name": ["--project"],
        "slurm.time": [str(base)],
        "slurm.cpus": ["--set"],
    }
    lines = jaxbuild(*words).out.splitlines()
    assert {f"# base.toml is {base}", 'slurm.time = "5"  # base.toml'} < set(lines)
