"""Waits to be cancelled, once, where a test asks for that."""

import os
import pathlib
import time


def test_waits():
    if folder := os.environ.get("PLANTED_FAULTS"):
        waiting = pathlib.Path(folder, "waiting")
        if not waiting.exists():
            waiting.write_text(os.environ["JAXBUILD_SHARD"])
            time.sleep(300)
