"""What a recipe says of a job reaches the real Slurm unchanged, or is refused."""

import json
import re
from contextlib import suppress

import pytest
from support import plans
from support.own_slurm import own_slurm
from support.texts import texts

from jaxbuild.errors import BadInput
from jaxbuild.recipe.expand import literal


@pytest.fixture(scope="module")
def held(cluster, tmp_path_factory):
    """Submits the compile job, never to start, and gives back what Slurm holds of it."""
    script = tmp_path_factory.mktemp("held") / "job"

    def with_features(conf):
        return re.sub("(?m)^NodeName=.*", r"\g<0> Features=a,b", conf)

    def submit(key, value, field):
        setting = f"slurm.compile.{key}={json.dumps(value, ensure_ascii=False)}"
        made = plans.plan("juwels", "slurm.compile.cpus=1", setting)
        script.write_text(made.file("compile.sbatch"))
        job = slurm.run("sbatch", "--parsable", "--hold", script)
        assert job.returncode == 0, job.stderr
        return slurm.run("squeue", "-h", f"-j{job.stdout.strip()}", f"-o{field}").stdout[:-1]

    with own_slurm(cluster, with_features) as slurm:
        yield submit


@pytest.mark.parametrize(
    ("key", "written", "field"),
    [("options", lambda text: [f"--comment={text}"], "%k"), ("account", literal, "%a")],
)
def test_any_text(held, key, written, field):
    seen = {}
    # Slurm itself puts an account's name in lower case.
    for text in (f"x{text.lower()}{number}" for number, text in enumerate(texts(key, 30))):
        with suppress(BadInput):
            seen[text] = held(key, written(text), field)
    assert list(seen.values()) == list(seen)
    assert len(seen) == 27


@pytest.mark.parametrize("constraint", ["a&b", "a|b", "[a|b]", "(a|b)&a", "a*1"])
def test_a_constraint(held, constraint):
    assert held("constraint", constraint, "%f") == constraint
