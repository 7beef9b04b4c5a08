"""Writes a recipe's values as TOML, one dotted key a line, as --set takes them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def lines(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        key = prefix + (name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name))
        if isinstance(value, Mapping):
            yield from lines(value, f"{key}.")
        else:
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}"
