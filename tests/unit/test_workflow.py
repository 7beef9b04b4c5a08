"""The workflow's commands, as bash hands them to jaxbuild. The build itself is not run."""

import re
import subprocess
import textwrap
from itertools import chain
from pathlib import Path

import pytest

from jaxbuild.cli import main

WORKFLOW = (Path(__file__).parents[2] / ".github/workflows/from-source.yml").read_text()
SCRIPTS = [textwrap.dedent(s) for s in re.findall(r"run: \|\n((?: {10}.*\n)+)", WORKFLOW)]


def commands(folder, wanted):
    (folder / "results").mkdir()
    note_words = """jaxbuild() { printf '%s\\0' "$@" >>calls; echo >>calls; }\n"""
    script = note_words + "".join(s for s in SCRIPTS if s.startswith("jaxbuild "))
    env = {"RUNNER_TEMP": str(folder), "WANTED_JAX": wanted}
    subprocess.run(["bash", "-euc", script], cwd=folder, env=env, check=True)
    return [line.split("\0")[:-1] for line in (folder / "calls").read_text().splitlines()]


def test_its_commands_parse_and_an_input_stays_text(tmp_path):
    awkward = "1 --rehearse \"; $(touch a) `touch b` '*"
    given = {
        name: main.commands[name].make_context(name, words).params
        for name, *words in commands(tmp_path, awkward)
    }
    assert list(given) == ["from-source", "submit-tests", "logs", "status"]
    assert (given["from-source"]["version"], given["submit-tests"]["suite"]) == (awkward, "smoke")
    assert len(SCRIPTS) == WORKFLOW.count("run:")
    assert [script for script in SCRIPTS if "${{" in script] == []


@pytest.mark.parametrize("wanted", ["", "0.10.2"])
def test_it_plans_a_real_compile_from_the_public_repository(tmp_path, jaxbuild, wanted):
    plan = jaxbuild(*commands(tmp_path, wanted)[0], "--dry-run", "--json").json
    words = {step["name"]: list(chain(*step["commands"])) for step in plan["steps"]}
    assert "https://github.com/jax-ml/jax" in words["source"]
    assert "--wheels=jaxlib" in words["compile"]
    assert plan["settings"]["jaxlib"].startswith(wanted)
