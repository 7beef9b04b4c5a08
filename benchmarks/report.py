"""Times the report of a test run with 30,000 and with 300,000 cases, and weighs its memory."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jaxbuild.report import formats, merge
from jaxbuild.runner import junit

SHARDS = 8


def write_run(folder: Path, cases: int) -> None:
    """One case in a hundred fails, with a traceback of 3 kB."""
    (folder / "results").mkdir()
    for shard in range(SHARDS):
        numbers = range(shard, cases, SHARDS)
        tests = [f"tests/file{n % 200}_test.py::SomeTest::test_case_{n}_float32" for n in numbers]
        listing = junit.results_path(str(folder), shard, "tests.json")
        Path(listing).write_text(json.dumps({"tests": tests}))
        with open(junit.results_path(str(folder), shard, "xml"), "w") as file:
            for number, test in zip(numbers, tests, strict=True):
                failure = ("failed", 0.2, f"AssertionError: off by {number}", "a line\n" * 430)
                outcome = failure if number % 100 == 0 else ("passed", 0.2)
                file.write(junit.line(junit.Case(test, *outcome)))


def report_on(folder: str) -> None:
    began = time.process_time()
    report = merge.merge(folder, [merge.Shard(number) for number in range(SHARDS)])
    formats.write_junit(report, folder, Path(folder, "junit.xml"))
    formats.html(report, "benchmark"), formats.text(report), json.dumps(formats.to_json(report))
    json.dumps(report.durations)
    seconds = time.process_time() - began
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{sum(report.counts.values()):>7} cases  {seconds:5.1f} CPU s  {megabytes:4.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        report_on(sys.argv[1])
    else:
        for count in (30_000, 300_000):
            with tempfile.TemporaryDirectory() as scratch:
                write_run(Path(scratch), count)
                subprocess.run([sys.executable, __file__, scratch], check=True)
