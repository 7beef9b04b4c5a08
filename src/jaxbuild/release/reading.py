"""Reads what a JAX tree needs from the tree itself, without running any of it."""

import re
from collections.abc import Callable
from dataclasses import replace

from jaxbuild.release import published, table
from jaxbuild.release.model import Era, Release, major, older

_VERSION = re.compile(r"""^(?:__version__|_version) = ["'](\d+(?:\.\d+)+)""", re.M)
_OPTION = re.compile(r"""add_argument\(\s*["'](--\w+)["']\s*[,)]""")
_BOOLEAN = re.compile(r"""add_boolean_argument\(\s*\w+,\s*["'](\w+)["']""")


def read_release(read: Callable[[str], str]) -> Release | None:
    """The nearest known release, corrected by the tree. `read` gives "" for a missing file."""
    build_py = read("build/build.py")
    # Before 0.3.15 jaxlib had a version of its own.
    version = _VERSION.search(read("jaxlib/version.py")) or _VERSION.search(read("jax/version.py"))
    if not build_py or not version:
        return None
    release = published.release(version[1])
    if flags := _flags(build_py):
        release = replace(release, flags=flags, era=_era(release.era, flags))
    if wanted := re.match(r"\s*(\d+(?:\.\d+)+)", read(".bazelversion")):
        release = replace(release, bazel_wanted=wanted[1])
        if major(wanted[1]) > major(release.bazel_download):
            release = replace(release, bazel_minimum=f"{major(wanted[1])}.0.0")
    if floor := re.search(r"""python_requires=["']>= *(\d+\.\d+)""", read("jaxlib/setup.py")):
        release = replace(release, python_minimum=floor[1])
    if older(table.releases()[-1].version, release.version):
        release = _with_pythons(release, read)
    return release


def _flags(build_py: str) -> list[str]:
    """Empty where the parser is not spelled out as upstream's is; then the table's flags hold."""
    flags = _OPTION.findall(build_py)
    flags += [f"--{no}{name}" for name in _BOOLEAN.findall(build_py) for no in ("", "no")]
    return flags if "--bazel_path" in flags else []


def _era(by_version: Era, flags: list[str]) -> Era:
    """A tree between two releases already has the later number, or still the earlier one."""
    if "--wheels" in flags:
        return max(by_version, "E")
    if "--cuda_path" not in flags:
        return "D" if "--python_version" in flags else by_version
    return min(by_version, "C")


def _with_pythons(release: Release, read: Callable[[str], str]) -> Release:
    locks = [f"3.{minor}{kind}" for minor in range(11, 20) for kind in ("", "-ft")]
    found = [v for v in locks if read(f"build/requirements_lock_{re.sub('[.-]', '_', v)}.txt")]
    if not found:
        return release
    return replace(release, hermetic_pythons=found, python_newest=found[-1].removesuffix("-ft"))
