"""Goes wrong in every way, where a test asks for that."""

import os
import pathlib
import signal

import pytest

pytestmark = pytest.mark.skipif("PLANTED_FAULTS" not in os.environ, reason="not asked for")


def test_fails():
    assert 1 + 1 == 3


def test_is_flaky():
    tried = pathlib.Path(os.environ["PLANTED_FAULTS"], "tried")
    first = not tried.exists()
    tried.touch()
    assert not first


def test_crashes():
    os.kill(os.getpid(), signal.SIGSEGV)
