"""Where the files that ship with jaxbuild are."""

import tomllib
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A top-level folder of the repository, which a wheel carries inside the package."""
    installed = PACKAGE / "shipped" / folder
    return installed if installed.is_dir() else PACKAGE.parents[1] / folder


def data(name: str) -> dict[str, Any]:
    return tomllib.loads((PACKAGE / "data" / f"{name}.toml").read_text(encoding="utf-8"))
