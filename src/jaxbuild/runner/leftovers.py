"""Clears away what a killed step has left, before the step is run again."""

import csv
import glob
import os
from typing import List, Optional

from . import files


def tidy(temporary: str, packages: Optional[str]) -> None:
    """Empty the step's TMPDIR, and have pip install anew whatever it was cut short in."""
    files.remove(temporary)
    os.makedirs(temporary)
    if not packages:
        return
    # pip renames a package to ~ackage while it replaces it.
    set_aside = glob.glob(os.path.join(glob.escape(packages), "~*"))
    for info in glob.glob(os.path.join(glob.escape(packages), "[!~]*.dist-info")):
        listed = [os.path.join(packages, name) for name in _listed_files(info)]
        # The list that an installer writes last has this file; the wheel's own has not.
        is_finished = os.path.join(info, "INSTALLER") in listed
        if not is_finished or (set_aside and not all(map(os.path.lexists, listed))):
            files.remove(info)
    for path in set_aside:
        files.remove(path)


def _listed_files(info: str) -> List[str]:
    try:
        with open(os.path.join(info, "RECORD"), encoding="utf-8", errors="replace") as file:
            return [row[0] for row in csv.reader(file) if row and not row[0].endswith(".pyc")]
    except FileNotFoundError:
        return []
