import os
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete
from support import shells

from jaxbuild.cli import completion, main, options
from jaxbuild.records import index


@pytest.fixture(autouse=True)
def builds(tmp_path):
    for name in "0.9.1-cpu-aaaa", "0.10.2-cuda12-bbbb":
        (tmp_path / name).mkdir()
        index.add(tmp_path / name)


def offered(line, command=main):
    *words, typed = line.split(" ")
    items = ShellComplete(command, {}, "jaxbuild", "_").get_completions(words, typed)
    return [item.value if item.type == "plain" else item.type for item in items]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pro", ["profile"]),
        ("profile --sh", ["--shell"]),
        ("profile --shell t", ["tcsh"]),
        ("install --recipe juwels-b", ["juwels-booster"]),
        ("recipes show loc", ["local"]),
        ("install --recipe ./", ["file"]),
        ("status ", ["0.10.2-cuda12-bbbb", "0.9.1-cpu-aaaa"]),
        ("logs --root /nowhere ", []),
        ("explain 0.9", ["0.9.1-cpu-aaaa"]),
        ("explain slurm-", ["file"]),
    ],
)
def test_what_is_offered_without_running_any_program(line, expected, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert offered(line) == expected


def test_a_broken_index_is_silent(capsys):
    index.path().write_text('{"builds": [1]}')
    assert offered("status ") == []
    assert capsys.readouterr() == ("", "")


def test_this_machines_builds_are_not_offered_for_another():
    command = options.build(click.option("--host", expose_value=False)(click.Command("status")))
    completion.attach(command)
    assert offered("0.9", command) == ["0.9.1-cpu-aaaa"]
    assert offered("--host cluster 0.9", command) == []


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(_JAXBUILD_COMPLETE=bash_source jaxbuild)"\n'
            "COMP_WORDS=(jaxbuild status 0.9) COMP_CWORD=2\n"
            "_jaxbuild_completion jaxbuild; echo $COMPREPLY",
        ),
        (
            "zsh",
            "autoload -U compinit; compinit -uD\n"
            'eval "$(_JAXBUILD_COMPLETE=zsh_source jaxbuild)"\n'
            "compadd() { print ${(P)@[-1]} }  # a fake: the real one needs the line editor\n"
            "words=(jaxbuild status 0.9) CURRENT=3; $_comps[jaxbuild]",
        ),
        (
            "fish",
            "_JAXBUILD_COMPLETE=fish_source jaxbuild | source\ncomplete -C 'jaxbuild status 0.9'",
        ),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_the_real_shell_completes_a_build(shell, script):
    answer = shells.run(shell, script, PATH=f"{Path(sys.executable).parent}:{os.defpath}")
    assert (answer.stdout, answer.stderr) == ("0.9.1-cpu-aaaa\n", "")
