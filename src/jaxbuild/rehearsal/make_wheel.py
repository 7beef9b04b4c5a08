"""make_wheel.py WHEEL PACKAGE.py LIBRARY...: zip the rehearsal's files up as a wheel."""

import os
import sys
import zipfile

INFO = "jaxbuild_rehearsal-1.0.dist-info"
METADATA = """\
Metadata-Version: 2.1
Name: jaxbuild-rehearsal
Version: 1.0
Summary: The miniature that jaxbuild compiles to try a recipe. It is not jaxlib.
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: jaxbuild\nRoot-Is-Purelib: false\nTag: py3-none-any\n"

with zipfile.ZipFile(sys.argv[1], "w") as wheel:
    for path in sys.argv[2:]:
        name = "__init__.py" if path.endswith(".py") else os.path.basename(path)
        with open(path, "rb") as file:
            wheel.writestr(f"jaxbuild_rehearsal/{name}", file.read())
    wheel.writestr(f"{INFO}/METADATA", METADATA)
    wheel.writestr(f"{INFO}/WHEEL", WHEEL)
    names = [*wheel.namelist(), f"{INFO}/RECORD"]
    wheel.writestr(f"{INFO}/RECORD", "".join(f"{name},,\n" for name in names))
