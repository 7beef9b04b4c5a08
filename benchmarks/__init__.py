"""Measures jaxbuild beside its peers, on the test cluster. docs/performance.md has the method."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT / "tests"))  # for the cluster's users and the stand-in
