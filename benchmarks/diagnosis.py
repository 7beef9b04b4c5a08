"""Times explain on made-up logs and, given a Python that has JAX, doctor against JAX's own start.

python benchmarks/diagnosis.py [PYTHON]
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time

JAXBUILD = [sys.executable, "-m", "jaxbuild"]
BUILD = (
    "\x1b[32m[{n} / 21,000]\x1b[0m Compiling xla/service/error_{n}.cc; 4s local (64 actions)\r\n"
    "external/llvm/Support/Error.h:{n}:7: warning: unused variable 'cuda' [-Wunused-variable]\n"
    "  {n} |   return absl::InternalError(message);\n"
)
LOGS = [
    ("build output", BUILD, 50),
    ("build output", BUILD, 200),
    ("with prefixes", "2025-01-02T03:04:05.678Z  3: INFO: From Compiling file_{n}.cc:\n", 200),
    ("errors and notes", "a.cc:{n}: error: no\nUnable to register cuDNN factory {n}\n", 200),
    ("one excepted line", "dlerror: libcudart.so.{n}: cannot open shared object file\n", 200),
    ("one line", "-Ibazel-out/k8-opt/bin/external/repository_{n} ", 50),
]


def measure(argv):
    """Seconds by the clock and of CPU, megabytes of memory, and the output."""
    started = time.monotonic()
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    cpu = usage.ru_utime + usage.ru_stime
    return time.monotonic() - started, cpu, usage.ru_maxrss / 1024, output


def time_explain(name, pattern, megabytes):
    numbers = random.Random(0)
    lines = (pattern.format(n=numbers.randrange(9999)) for _ in range(10**6 // len(pattern)))
    block = "".join(lines).encode()
    with tempfile.NamedTemporaryFile() as log:
        while log.tell() < megabytes * 10**6:
            log.write(block)
        log.write(b"gcc: fatal error: Killed signal terminated program cc1plus\n")
        log.flush()
        seconds, cpu, memory, output = measure([*JAXBUILD, "explain", "--json", log.name])
    cause = json.loads(output)["findings"][0]["cause"]
    print(
        f"{name:18}{megabytes:4} MB: {seconds:5.1f} s ({cpu:.1f} of CPU) {memory:4.0f} MB {cause}"
    )


def time_doctor(python):
    bare = [python, "-B", "-c", "import jax; jax.devices()"]
    doctor = [*JAXBUILD, "doctor", "--python", python]
    pairs = [(measure(bare)[0], measure(doctor)[0]) for _ in range(5)]
    alone, checked = map(statistics.median, zip(*pairs, strict=True))
    print(f"JAX alone {alone:.1f} s, doctor {checked:.1f} s (medians of five)")


if __name__ == "__main__":
    for log in LOGS:
        time_explain(*log)
    for python in sys.argv[1:]:
        time_doctor(python)
