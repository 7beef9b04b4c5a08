"""Checks compat's first choice against uv's resolver, for a grid of machines. Needs the index.

For each, uv must resolve the exact requirements, and must arrive at the same release when it is
asked for the extra alone, which shows that no newer one would have done.
"""

import itertools
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from click.testing import CliRunner
from uv import find_uv_bin

from jaxbuild.cli import main as jaxbuild

PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
GLIBCS = ("2.17", "2.28", "2.34")
ARCHES = ("x86_64", "aarch64")
DEVICES = ("--cpu", "--gpu=a100 --driver=535", "--gpu=h100 --driver=580")


def first_choice(python, glibc, arch, device):
    words = ["compat", "--json", f"--python={python}", f"--glibc={glibc}", f"--arch={arch}"]
    answer = json.loads(CliRunner().invoke(jaxbuild, [*words, *device.split()]).stdout)
    indexed = [c for c in answer["choices"] if c["route"] == "wheels" and not c["find_links"]]
    return indexed[0] if indexed else None


def resolve(requirements, python, glibc, arch):
    platform = f"--python-platform={arch}-manylinux_{glibc.replace('.', '_')}"
    options = [f"--python-version={python}", platform, "--only-binary=:all:", "--quiet"]
    command = [find_uv_bin(), "pip", "compile", f"--python={sys.executable}", *options, "-"]
    answer = subprocess.run(command, input="\n".join(requirements), text=True, capture_output=True)
    return dict(re.findall(r"(?m)^([\w-]+)==(\S+)", answer.stdout))


def check(machine, choice):
    version, cuda = choice["jax"], choice["cuda"]
    plugin = [f"jax-cuda{cuda}-plugin", f"jax-cuda{cuda}-pjrt"] if cuda else []
    exact = resolve(choice["requirements"], *machine[:3])
    free = resolve([f"jax[cuda{cuda}]" if cuda else "jax", "jaxlib", *plugin], *machine[:3])
    resolves = all(exact.get(name) == version for name in ("jax", "jaxlib", *plugin))
    resolves &= not cuda or f"nvidia-cudnn-cu{cuda}" in exact
    is_newest = free.get("jaxlib") == version
    verdict = "ok" if resolves and is_newest else f"WRONG: {resolves=}, uv has {free.get('jaxlib')}"
    print(*machine, f"-> {version} CUDA {cuda}: {verdict}", flush=True)
    return resolves and is_newest


def main():
    grid = list(itertools.product(PYTHONS, GLIBCS, ARCHES, DEVICES))
    choices = {machine: choice for machine in grid if (choice := first_choice(*machine))}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(check, choices, choices.values()))
    print(f"{len(grid)} machines, {len(choices)} with wheels, {sum(results)} as predicted")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
