"""Any text in a recipe value or an option reaches the running command unchanged, or is refused.

The rendered scripts are really run. Their programs are fakes that record what they were given.
"""

import json
import os
import subprocess

import pytest
from support import plans
from support.texts import texts

from jaxbuild.errors import BadInput
from jaxbuild.recipe.expand import literal

FAKE = """function {} {{ printf '%s\\0' "$FUNCNAME" "$@" "NOTE=${{NOTE-}}" "no_proxy=${{no_proxy-}}"; }}"""


def recorded(folder, script, programs, *arguments):
    """Each word that a program got. A function stands in for a program of any name, even a path."""
    names = {*programs, "module", "cd", "exec", "mkdir", "."}
    (folder / "fakes").write_text("\n".join(map(FAKE.format, names)))
    (folder / "script").write_text(script)
    env = {"BASH_ENV": str(folder / "fakes"), "PATH": os.defpath, "HOME": "/nowhere"}
    output = subprocess.check_output(["bash", "script", *arguments], cwd=folder, env=env)
    assert sorted(os.listdir(folder)) == ["fakes", "script"]
    return output.decode().split("\0")


def run_step(folder, plan, name, *, whole_script=False):
    step = next(step for step in plan["steps"] if step["name"] == name)
    programs = [words[0] for words in step["commands"] if "$" not in words[0]]
    return recorded(folder, plan["files"][step["script"]], programs, *[name] * (not whole_script))


def planned(key, value):
    """The value as a TOML file or --set spells it; None if it is refused."""
    try:
        return plans.plan("juwels", f"{key}={json.dumps(value, ensure_ascii=False)}")
    except BadInput as refusal:
        assert key in str(refusal)
        return None


# Where a recipe expands $NAME, a dollar sign is written $$. Names lose the spaces around them.
@pytest.mark.parametrize(
    ("key", "written", "step", "expected", "least"),
    [
        ("env.set.NOTE", literal, "compile", "NOTE={}".format, 25),
        ("env.set.NOTE", lambda t: f"${{HOME}}{literal(t)}", "verify", "NOTE=/nowhere{}".format, 25),
        ("env.prepend.NOTE", literal, "install", "NOTE={}".format, 25),
        ("network.no_proxy", str, "fetch", "no_proxy={}".format, 25),
        ("modules.build", lambda t: [t], "compile", str.strip, 12),
        ("modules.load", lambda t: [t], "", str.strip, 12),
        ("modules.use", lambda t: [literal(t)], "", str, 25),
        ("modules.init", literal, "", str, 25),
        ("network.ca_bundle", lambda t: f"/{literal(t)}", "bazel", "--bundle=/{}".format, 25),
    ],
)
def test_a_recipe_value(tmp_path, key, written, step, expected, least):
    taken = [(text, made) for text in texts(key + step, 30) if (made := planned(key, written(text)))]
    for text, made in taken:
        words = run_step(tmp_path, made.json, step or "compile", whole_script=not step)
        assert expected(text) in words
    assert least <= len(taken) <= 27


def test_a_bazel_option_survives_the_shell_of_build_py(tmp_path):
    options = [f"--copt={text}" for text in texts("bazel", 200)]
    taken = [(o.strip(), made) for o in options if (made := planned("bazel.options", [o]))]
    for option, made in taken:
        assert f"--bazel_options={option}" in run_step(tmp_path, made.json, "compile")
        assert recorded(tmp_path, f"bazel {option}", ["bazel"])[:-3] == ["bazel", option]
    assert len(taken) >= 5


def test_a_startup_option_reaches_bazel(tmp_path):
    options = [f"--host_jvm_args={text}" for text in texts("startup", 30)]
    taken = [(o, made) for o in options if (made := planned("bazel.startup_options", [o]))]
    for option, made in taken:
        wrapper = made.file("bazel").replace("set -e\n", "")  # there is no Bazel for it to find
        assert option.strip() in recorded(tmp_path, wrapper, [], "build")
    assert len(taken) >= 25


def test_a_storage_path(tmp_path):
    taken = 0
    for text in texts("storage", 200):
        if made := planned("storage.scratch", f"/s{literal(text)}s"):
            assert made.build.paths.tree.startswith(os.path.normpath(f"/s{text}s"))
            assert made.build.paths.source in run_step(tmp_path, made.json, "compile")
            taken += 1
    assert taken >= 5


def test_the_names_of_sources(tmp_path):
    for text in filter(str.isprintable, texts("sources", 30)):
        cloned = {"origin": f"/{text}", "ref": text, "patches": {f"/{text}.patch": "0"}}
        words = run_step(tmp_path, plans.plan(checkout=cloned).json, "source")
        assert {f"--branch={text}", f"/{text}", f"/{text}.patch"} <= set(words)
        copied = {"origin": f"/{text}", "folder": f"/{text}"}
        assert f"--tree=/{text}" in run_step(tmp_path, plans.plan(checkout=copied).json, "source")


@pytest.fixture
def dry_run(jaxbuild):
    def run(command, *words):
        outcome = jaxbuild(command, "--recipe=juwels", "--dry-run", "--json", *words)
        return None if outcome.status == 2 else outcome.json

    return run


def test_pytest_arguments(tmp_path, dry_run):
    words = [text for text in texts("pytest", 300) if text.isprintable()]
    given = run_step(tmp_path, dry_run("submit-tests", "--", *words), "test")
    assert "\0".join(words) in "\0".join(given)
    assert not dry_run("submit-tests", "--", "a\nb")


@pytest.mark.parametrize(
    ("option", "written", "expected"),
    [
        ("--ref", "r{}", "--branch=r{}"),
        ("--source", "https://example.invalid/{}", "https://example.invalid/{}"),
    ],
)
def test_an_option_that_names_the_sources(tmp_path, dry_run, option, written, expected):
    made = {t: dry_run("from-source", f"{option}={written.format(t)}") for t in texts(option, 10)}
    for text, plan in made.items():
        assert not plan or expected.format(text) in run_step(tmp_path, plan, "source")
    assert 8 <= sum(map(bool, made.values())) <= 9


def test_the_option_bazel(tmp_path, dry_run):
    made = {text: dry_run("from-source", f"--bazel=/b{text}b") for text in texts("--bazel", 10)}
    for text, plan in filter(all, made.items()):
        wrapper = next(s for path, s in plan["files"].items() if path.endswith("/bazel"))
        words = recorded(tmp_path, wrapper.replace("set -e\n", ""), [], "build")
        assert os.path.normpath(f"/b{text}b") in words
    assert sum(map(bool, made.values())) == 9


@pytest.mark.parametrize("option", ["--project", "--root"])
def test_an_option_that_becomes_a_path(tmp_path, dry_run, monkeypatch, option):
    monkeypatch.chdir("/")
    storage = "--set=storage.scratch=/scratch/<project>/x" if option == "--project" else "--cpu"
    names = [f"p{text}p" for text in [*texts(option, 10), "a.b", "a+b=c@d"]]
    made = {name: dry_run("from-source", storage, f"{option}={name}") for name in names}
    for name, plan in filter(all, made.items()):
        part = os.path.normpath(f"/{name}") + "/"
        assert any(part in word for word in run_step(tmp_path, plan, "source"))
    assert sum(map(bool, made.values())) >= 2
