"""explain on made-up logs, and doctor beside JAX's own start."""

import json
import random
import subprocess
import time

from benchmarks import table, timing
from benchmarks.building import install_for_cpu

BUILD = (
    "\x1b[32m[{n} / 21,000]\x1b[0m Compiling xla/service/error_{n}.cc; 4s local (64 actions)\r\n"
    "external/llvm/Support/Error.h:{n}:7: warning: unused variable 'cuda' [-Wunused-variable]\n"
    "  {n} |   return absl::InternalError(message);\n"
)
LOGS = [
    ("coloured build output", BUILD, 50),
    ("coloured build output", BUILD, 200),
    ("labelled lines", "2025-01-02T03:04:05.678Z  3: INFO: From Compiling file_{n}.cc:\n", 200),
    ("errors and notes", "a.cc:{n}: error: no\nUnable to register cuDNN factory {n}\n", 200),
    ("near misses", "dlerror: libcudart.so.{n}: cannot open shared object file\n", 200),
    ("a single line", "-Ibazel-out/k8-opt/bin/external/repository_{n} ", 50),
]


def _write_log(path, pattern, megabytes):
    numbers = random.Random(0)
    lines = (pattern.format(n=numbers.randrange(9999)) for _ in range(10**6 // len(pattern)))
    block = "".join(lines).encode()
    with path.open("wb") as log:
        while log.tell() < megabytes * 10**6:
            log.write(block)
        log.write(b"gcc: fatal error: Killed signal terminated program cc1plus\n")


def explain(bench):
    folder, rows = bench.folder(), []
    user, words = bench.user(folder), [bench.jaxbuild, "explain", "--json", folder / "log"]
    for name, pattern, megabytes in LOGS:
        _write_log(folder / "log", pattern, megabytes)
        began = time.monotonic()
        process = timing.start(user, *words, stdout=subprocess.PIPE)
        peak = timing.peak_megabytes(process)
        figures = f"{time.monotonic() - began:.1f} s, {peak:.0f} MB"
        cause = json.load(process.stdout)["findings"][0]["cause"]
        timing.require(cause == "host-out-of-memory", f"explain took {name} for {cause}")
        rows.append(table.Row(f"`explain` on {megabytes} MB of {name}", figures))
    return rows


def doctor(bench):
    folder = bench.folder()
    install_for_cpu(bench, folder)
    user, (python,) = bench.user(folder), folder.glob("project/*/*/env/bin/python")
    start = [python, "-c", "import jax; print(jax.devices())"]
    examine = [bench.jaxbuild, "doctor", "--json", f"--python={python}"]
    sides = {
        "doctor": lambda: timing.run(user, *examine, prints='"findings"'),
        "JAX alone": lambda: timing.run(user, *start, prints="CpuDevice"),
    }
    ours, alone = timing.in_turn(bench.rounds or 5, sides)
    return [table.Row("`doctor`", ours, f"Starting JAX: {alone}")]
