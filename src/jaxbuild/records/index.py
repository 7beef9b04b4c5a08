"""The list of a user's builds: all that jaxbuild keeps in the home."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from jaxbuild.runner import locks
from jaxbuild.runner.files import FORMAT, read_json, write_atomically


def path() -> Path:
    return platformdirs.user_state_path("jaxbuild") / "builds.json"


def folders() -> list[Path]:
    """The latest first."""
    listed = read_json(str(path())).get("builds")
    return [Path(folder) for folder in listed] if isinstance(listed, list) else []


def add(folder: Path) -> None:
    _change(lambda known: list(dict.fromkeys([folder, *known])))


def forget(folder: Path) -> None:
    _change(lambda known: [other for other in known if other != folder])


def _change(edit: Callable[[list[Path]], list[Path]]) -> None:
    """Raises OSError if the home is full."""
    index = path()
    index.parent.mkdir(parents=True, exist_ok=True)
    with locks.hold(f"{index}.lock", lambda: None):
        saved = read_json(str(index))
        if saved.get("format", FORMAT) != FORMAT:
            raise OSError(0, "a later jaxbuild wrote it")
        if index.exists() and not saved:
            os.replace(index, index.with_suffix(".damaged"))
        listed = [str(folder) for folder in edit(folders())]
        content = json.dumps({"format": FORMAT, "builds": listed}, indent=0)
        write_atomically(str(index), content.encode())
