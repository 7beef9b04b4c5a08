"""The memory of from-source and of logs -f while a job writes a log of 1 GB."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from support.cluster import wait_for

from benchmarks import table, timing
from benchmarks.building import VERIFIED

LOG_BYTES = 10**9
MOST_MEGABYTES = 150
# The end of the stand-in's build.py, in a compile but not in a fetch.
CHATTER = f"""
if any(option.startswith("--jobs=") for option in given.bazel_options):
    line = "[%d / 21,000] Compiling xla/service/gpu/fusion_%d.cc; 4s local (48 actions running)\\n"
    block = "".join(line % (number, number) for number in range(21000))
    for _ in range({LOG_BYTES} // len(block) + 1):
        print(block, end="")
"""


def _drain(descriptor):
    count = 0
    with suppress(OSError):  # a terminal ends with EIO
        while piece := os.read(descriptor, 1 << 20):
            count += len(piece)
    return count


def memory(bench):
    project, jax = bench.folder(), bench.standin()
    user = bench.user(project)
    user.env["TERM"] = "xterm"
    with open(jax.tree / "build/build.py", "a") as script:
        script.write(CHATTER)
    bench.callback(user.shell, f"{bench.jaxbuild} cancel")  # or an interrupted row leaves its job
    # On a terminal, where it draws progress bars and needs the most.
    screen, terminal = pty.openpty()
    words = [*bench.from_source(jax), f"--source={jax.tree}"]
    building = timing.start(user, *words, stdout=subprocess.PIPE, stderr=terminal, text=True)
    os.close(terminal)
    with ThreadPoolExecutor() as pool:
        pool.submit(_drain, screen)
        built = pool.submit(timing.peak_megabytes, building)
        wait_for(lambda: built.done() or any(project.glob("project/*/*/*/logs/compile.log")))
        reading = timing.start(user, bench.jaxbuild, "logs", "-f", stdout=subprocess.PIPE)
        copied = pool.submit(_drain, reading.stdout.fileno())
        peaks = {"`logs -f`": timing.peak_megabytes(reading), "`from-source`": built.result()}
    said = building.stdout.read()
    timing.require(building.returncode == 0 and VERIFIED in said, f"from-source said: {said}")
    is_whole = reading.returncode == 0 and copied.result() >= LOG_BYTES
    timing.require(is_whole, f"logs -f ended with {reading.returncode} at {copied.result()} bytes")
    target = f"under {MOST_MEGABYTES} MB"
    return [
        table.Row(f"{name} on a 1 GB log", f"{peak:.0f} MB", "", "", target, peak < MOST_MEGABYTES)
        for name, peak in peaks.items()
    ]
