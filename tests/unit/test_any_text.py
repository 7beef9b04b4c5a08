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

FAKE = r"""function {} {{ printf '%s\0' "$FUNCNAME" "$@" "NOTE=$NOTE" "no_proxy=$no_proxy"; }}"""


def recorded(folder, script, programs, *arguments):
    """Each word that a program got. A function stands in for a program of any name, even a path."""
    names = {*programs, "command_not_found_handle", "module", "cd", "exec", "."}
    (folder / "fakes").write_text("\n".join(map(FAKE.format, names)))
    (folder / "script").write_text(script)
    env = {"BASH_ENV": str(folder / "fakes"), "PATH": "/nowhere", "HOME": "/nowhere"}
    env["EBROOTPYTHON"] = "/nowhere"
    output = subprocess.check_output(["/bin/bash", "script", *arguments], cwd=folder, env=env)
    assert sorted(os.listdir(folder)) == ["fakes", "script"]
    return output.decode().split("\0")


def run_step(folder, plan, name, *, whole_script=False):
    step = next(step for step in plan["steps"] if step["name"] == name)
    programs = [words[0].replace("$EBROOTPYTHON", "/nowhere") for words in step["commands"]]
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
        ("env.set.NOTE", literal, "compile", "NOTE={}".format, 17),
        (
            "env.set.NOTE",
            lambda t: f"${{HOME}}{literal(t)}",
            "verify",
            "NOTE=/nowhere{}".format,
            17,
        ),
        ("env.prepend.NOTE", literal, "install", "NOTE={}".format, 17),
        ("network.no_proxy", str, "fetch", "no_proxy={}".format, 17),
        ("modules.build", lambda t: [t], "compile", str.strip, 8),
        ("modules.load", lambda t: [t], "", str.strip, 8),
        ("modules.use", lambda t: [literal(t)], "", str, 17),
        ("modules.init", literal, "", str, 17),
        ("network.ca_bundle", lambda t: f"/{literal(t)}", "bazel", "--bundle=/{}".format, 17),
    ],
)
def test_a_recipe_value(tmp_path, key, written, step, expected, least):
    taken = [
        (text, made) for text in texts(key + step, 20) if (made := planned(key, written(text)))
    ]
    for text, made in taken:
        words = run_step(tmp_path, made.json, step or "compile", whole_script=not step)
        assert expected(text) in words
    assert least <= len(taken) <= 18


def test_a_bazel_option_survives_the_shell_of_build_py(tmp_path):
    options = [f"--copt={text}" for text in texts("bazel", 100)]
    taken = [(o.strip(), made) for o in options if (made := planned("bazel.options", [o]))]
    for option, made in taken:
        assert f"--bazel_options={option}" in run_step(tmp_path, made.json, "compile")
        assert recorded(tmp_path, f"bazel {option}", ["bazel"])[:-3] == ["bazel", option]
    assert len(taken) >= 3


def test_a_startup_option_reaches_bazel(tmp_path):
    options = [f"--host_jvm_args={text}" for text in texts("startup", 20)]
    taken = [(o, made) for o in options if (made := planned("bazel.startup_options", [o]))]
    for option, made in taken:
        wrapper = made.file("bazel").replace("set -e\n", "")  # there is no Bazel for it to find
        assert option.strip() in recorded(tmp_path, wrapper, [], "build")
    assert len(taken) >= 17


def test_a_storage_path(tmp_path):
    taken = 0
    for text in texts("storage", 100):
        if made := planned("storage.scratch", f"/s{literal(text)}s"):
            assert made.build.paths.tree.startswith(os.path.normpath(f"/s{text}s"))
            assert made.build.paths.source in run_step(tmp_path, made.json, "compile")
            taken += 1
    assert taken >= 3


def test_the_names_of_sources(tmp_path):
    for text in filter(str.isprintable, texts("sources", 15)):
        cloned = {"origin": f"/{text}", "ref": text, "patches": {f"/{text}.patch": "0"}}
        words = run_step(tmp_path, plans.plan(checkout=cloned).json, "source")
        assert {f"--branch={text}", f"/{text}", f"/{text}.patch"} <= set(words)
        copied = {"origin": f"/{text}", "folder": f"/{text}"}
        assert f"--tree=/{text}" in run_step(tmp_path, plans.plan(checkout=copied).json, "source")


@pytest.fixture
def dry_run(jaxbuild):
    def run(command, *words):
        outcome = jaxbuild(command, "--recipe=local", "--cpu", "--dry-run", "--json", *words)
        return None if outcome.status == 2 else outcome.json

    return run


def long_texts(seed):
    """A command line takes long to plan, so each carries many texts at once."""
    return ["".join(filter(str.isprintable, texts(f"{seed}{number}", 40))) for number in range(2)]


def test_pytest_arguments(tmp_path, jaxbuild):
    words = list(filter(str.isprintable, texts("pytest", 300)))
    command = ["submit-tests", "--recipe=juwels", "--project=moon", "--dry-run", "--json", "--"]
    given = run_step(tmp_path, jaxbuild(*command, *words).json, "test")
    assert "\0".join(words) in "\0".join(given)
    assert jaxbuild(*command, "a\nb").status == 2


@pytest.mark.parametrize(
    ("option", "written", "expected"),
    [("--ref", "r{}", "--branch=r{}"), ("--source", "file:///{}", "file:///{}")],
)
def test_an_option_that_names_the_sources(tmp_path, dry_run, option, written, expected):
    for text in long_texts(option):
        plan = dry_run("from-source", f"{option}={written.format(text)}")
        assert expected.format(text) in run_step(tmp_path, plan, "source")


def test_the_option_bazel(tmp_path, dry_run, home):
    for text in long_texts("--bazel"):
        fake_bazel = home / text.replace("/", "")[:120]
        fake_bazel.write_text("#!/bin/sh\necho bazel 7.7.1\n")
        fake_bazel.chmod(0o755)
        files = dry_run("from-source", f"--bazel={fake_bazel}")["files"]
        wrapper = next(script for path, script in files.items() if path.endswith("/bazel"))
        words = recorded(tmp_path, wrapper.replace("set -e\n", ""), [], "build")
        assert str(fake_bazel) in words


@pytest.mark.parametrize(
    "words", [["--root=/{}"], ["--project={}", "--set=storage.scratch=/<project>/scratch"]]
)
def test_an_option_that_becomes_a_path(tmp_path, dry_run, words):
    plan = dry_run("from-source", *(word.format("a.b+c=d@e-f") for word in words))
    given = run_step(tmp_path, plan, "source")
    assert any(word.startswith("/a.b+c=d@e-f/scratch/") for word in given)
    for text in long_texts("path"):
        assert not dry_run("from-source", *(word.format(text) for word in words))


@pytest.mark.parametrize(
    "option", ["--ref", "--source", "--bazel", "--root", "--project", "--account", "--recipe"]
)
def test_an_option_with_a_control_character_is_refused(dry_run, option):
    for text in list(texts(option, 50))[9::10]:
        assert not dry_run("from-source", f"{option}={text}")
