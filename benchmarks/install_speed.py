"""Times `install --cpu` against venv, pip and a first jitted call, in turn, from empty caches."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 3


def timed(commands, folder):
    env = os.environ | {"XDG_STATE_HOME": folder, "PIP_CACHE_DIR": f"{folder}/pip"}
    began = time.monotonic()
    outputs = [subprocess.run(c, env=env, check=True, capture_output=True) for c in commands]
    return time.monotonic() - began, outputs[-1].stdout


def one_round():
    with tempfile.TemporaryDirectory() as folder:
        words = ["install", "--cpu", "--recipe=local", f"--python={sys.executable}", "--json"]
        ours, out = timed([[sys.executable, "-m", "jaxbuild", *words, f"--root={folder}"]], folder)
    version = json.loads(out)["builds"][0]["jaxlib"]
    with tempfile.TemporaryDirectory() as folder:
        python = f"{folder}/env/bin/python"
        by_hand = [
            [sys.executable, "-m", "venv", f"{folder}/env"],
            [python, "-m", "pip", "install", f"jax=={version}"],
            [python, "-c", "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"],
        ]
        theirs, _ = timed(by_hand, folder)
    load = os.getloadavg()[0]
    print(f"jax {version}: jaxbuild {ours:.1f} s, by hand {theirs:.1f} s, load {load:.1f}")
    return ours, theirs


if __name__ == "__main__":
    ours, theirs = map(statistics.median, zip(*(one_round() for _ in range(ROUNDS)), strict=True))
    print(f"medians: {ours:.1f} s and {theirs:.1f} s, {theirs / ours:.1f} times as fast")
