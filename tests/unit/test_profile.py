import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import plans
from support.plans import library

from jaxbuild import host, scripts
from jaxbuild.errors import JaxbuildError
from jaxbuild.work import profile_file


def install(snippet="true\n"):
    old = profile_file.read()
    return profile_file.replace(old, profile_file.with_block(old, snippet))


def remove():
    old = profile_file.read()
    profile_file.replace(old, profile_file.without_block(old))


@pytest.mark.parametrize(
    "content",
    [b"", b"\n", b"a=1\n", b"no newline", b"a\r\nb\r\n", b"caf\xe9\n\n\n", b"# jaxbuild\n"],
)
def test_install_and_remove_give_the_file_back_byte_for_byte(home, content):
    file = home / ".bash_profile"
    file.write_bytes(content)
    install("first\n")
    install("second\n")
    assert file.read_bytes().count(b">>> jaxbuild") == 1
    assert b"first" not in file.read_bytes()
    remove()
    assert file.read_bytes() == content


def test_the_users_later_lines_stay_after_the_block(home):
    file = home / ".bash_profile"
    file.write_bytes(b"before")
    install()
    file.write_bytes(file.read_bytes() + b"after\n")
    install("new\n")
    assert file.read_bytes().endswith(b"new\n# <<< jaxbuild <<<\nafter\n")
    remove()
    assert file.read_bytes() == b"before\nafter\n"


def test_a_link_and_its_targets_mode_are_kept_and_backups_are_not_overwritten(home):
    target = home / "dotfiles"
    target.write_text("one\n")
    target.chmod(0o600)
    (home / ".bash_profile").symlink_to("dotfiles")
    first = install()
    assert install("other\n") == first
    target.write_text("two\n")
    second = install()
    assert (first.read_text(), second.read_text()) == ("one\n", "two\n")
    assert (home / ".bash_profile").is_symlink()
    assert target.stat().st_mode & 0o777 == second.stat().st_mode & 0o777 == 0o600


def test_a_new_file_does_not_hide_dot_profile(home):
    (home / ".profile").write_text("export FROM_PROFILE=yes\n. ~/.bash_profile\n")
    install()
    answer = subprocess.check_output(["bash", "-lc", "echo $FROM_PROFILE"], text=True, timeout=20)
    assert answer.splitlines()[-1] == "yes"
    remove()
    assert os.listdir(home) == [".profile"]


@pytest.mark.parametrize(
    "content", [b"# >>> jaxbuild >>>\nmine\n", b"# >>> jaxbuild >>> format=2\n# <<< jaxbuild <<<\n"]
)
def test_a_block_that_cannot_be_understood_is_left_alone(home, content):
    (home / ".bash_profile").write_bytes(content)
    with pytest.raises(JaxbuildError):
        install()
    assert (home / ".bash_profile").read_bytes() == content


@pytest.fixture
def build(tmp_path):
    """A CUDA build with no modules, whose Python is this one."""
    machine = {
        "cuda": library("cuda", "12.9.1"),
        "cudnn": library("cudnn", "9.10.2"),
        "python": plans.python("{}.{}.0".format(*sys.version_info)),
        "arch": os.uname().machine,
    }
    storage = [f"storage.{key}={tmp_path}" for key in ("project", "scratch")]
    planned = plans.plan("local", "gpu.capabilities=8.0", *storage, machine=machine)
    host.write(Path(planned.build.paths.python), "#!/bin/sh\n")
    host.write(Path(planned.build.paths.hook, "usercustomize.py"), planned.file("usercustomize.py"))
    return planned.build


def environment_after(snippet, **env):
    script = f"set -eu\n{snippet}\n{snippet}\nenv"
    answer = subprocess.run(
        ["bash", "-c", script], env={"PATH": "/usr/bin:/bin", **env}, capture_output=True, text=True
    )
    assert (answer.returncode, answer.stderr) == (0, "")
    return dict(line.split("=", 1) for line in answer.stdout.splitlines())


def test_the_snippet_sets_each_path_once_and_keeps_the_users_own(build):
    env = environment_after(scripts.profile(build), XLA_FLAGS="--mine", PYTHONPATH="")
    assert env["PATH"] == f"{build.paths.env}/bin:/sw/cuda/bin:/usr/bin:/bin"
    assert env["LD_LIBRARY_PATH"] == "/sw/cuda/lib64:/sw/cudnn/lib64"
    assert env["PYTHONPATH"] == build.paths.hook
    assert env["TF_CUDA_PATHS"] == "/sw/cuda,/sw/cudnn"
    assert env["XLA_FLAGS"] == "--mine --xla_gpu_cuda_data_dir=/sw/cuda"


def test_the_snippet_does_nothing_elsewhere_or_once_the_build_is_gone(build):
    untouched = environment_after("", SYSTEMNAME="jusuf")
    needs_modules = replace(build, modules=replace(build.modules, load=["No/such"]))
    for other in replace(build, markers={"SYSTEMNAME": ["juwels"]}), replace(build, arch="vax"):
        assert environment_after(scripts.profile(other), SYSTEMNAME="jusuf") == untouched
    assert "TF_CUDA_PATHS" not in subprocess.check_output(
        ["bash", "-c", f"{scripts.profile(needs_modules)}\nenv"], text=True
    )
    os.remove(build.paths.python)
    assert environment_after(scripts.profile(build), SYSTEMNAME="jusuf") == untouched


def test_a_plain_sh_that_reads_the_same_file_is_not_harmed(build):
    script = f"{scripts.profile(build)}\necho alive"
    answer = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (answer.stdout, answer.stderr) == ("alive\n", "")


def test_a_job_forgets_what_the_profile_added(build):
    forget = plans.plan("local", f"storage.project={build.cache}", "storage.scratch=/s", cpu=True)
    prelude = forget.file("compile.sh").partition("trap '' USR1")[2].partition("\nexec ")[0]
    script = f"{scripts.profile(build)}\n{prelude}\nenv"
    lines = subprocess.check_output(
        ["bash", "-c", script], env={"PATH": "/usr/bin:/bin"}, text=True
    )
    assert [line for line in lines.splitlines() if "/sw/" in line or build.id in line] == [
        line for line in lines.splitlines() if line.startswith("JAXBUILD_ADDED=")
    ]


def test_pythonpath_lends_jax_without_shadowing_anything(build):
    for name in ("jax", "click", "json"):
        host.write(Path(build.site_packages, name, "__init__.py"), "origin = 'the build'\n")
    env = os.environ | {"PYTHONPATH": build.paths.hook}
    code = "import jax, json; print(jax.origin, hasattr(json, 'origin'))"
    plain_python = os.path.realpath(sys.executable)
    assert (
        subprocess.check_output([plain_python, "-c", code], env=env, text=True)
        == "the build False\n"
    )
    subprocess.run([sys.executable, "-m", "jaxbuild", "recipes", "list"], env=env, check=True)
