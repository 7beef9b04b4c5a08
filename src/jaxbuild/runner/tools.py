"""The runner's command line: `python RECORD/tools TOOL --option=value`."""

import argparse
import subprocess
import sys
from typing import Any, Callable, Dict, Tuple

from . import (
    bazel,
    cuda_tree,
    files,
    installed,
    installers,
    leftovers,
    pip_settings,
    source,
    suite,
    supervise,
    verify,
    wheels,
)

# Each option is the parameter of the same name: "?" marks an optional one, "*" a repeated one,
# and "..." takes the remaining words.
_TOOLS: Dict[str, Tuple[Callable[..., Any], str]] = {
    "tidy": (leftovers.tidy, "temporary packages?"),
    "expire-cache": (leftovers.expire_cache, "cache"),
    "copy-source": (source.copy, "tree target commit?"),
    "save-tests": (source.save_tests, "tree archive"),
    "get-bazel": (bazel.obtain, "link cache url? sha256? conda? conda-version"),
    "check-bazel": (bazel.check, "wrapper minimum inside"),
    "trust-store": (bazel.write_trust_store, "bundle output seal"),
    "cuda-tree": (cuda_tree.make, "target roots* only"),
    "make-venv": (installers.make_venv, "uv env"),
    "try-uv": (installers.install, "uv command..."),
    "with-pip-settings": (pip_settings.run_uv, "command..."),
    "requirements": (wheels.write_requirements, "folder output"),
    "collect": (wheels.collect, "built-in folder projects* version"),
    "publish": (wheels.publish, "folder entry"),
    "take": (wheels.take, "entry folder"),
    "check-wheels": (wheels.check, "folder"),
    "check-imports": (verify.imports, "env version"),
    "verify": (verify.jax_build, "env version backend report"),
    "verify-rehearsal": (verify.rehearsal, "env backend report"),
    "unpack-tests": (suite.unpack, "archive target never*"),
    "borrow": (suite.borrow, "packages into"),
    "check-cuda-tools": (installed.check_cuda_tools, "root"),
    "freeze": (installed.freeze, "packages output find-links?"),
    "freeze-conda": (installed.freeze_conda, "env output"),
    "remove": (files.remove, "path"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools", description=__doc__)
    tools = parser.add_subparsers(dest="tool")
    tools.required = True
    run = tools.add_parser("run")
    run.add_argument("--folder", required=True)
    run.add_argument("--script", required=True)
    run.add_argument("--requeues", type=int, default=0)
    run.add_argument("--suffix", default="")
    run.add_argument("names", nargs="+")
    for name, (_, options) in _TOOLS.items():
        tool = tools.add_parser(name)
        for option in options.split():
            if option.endswith("..."):
                tool.add_argument(option.rstrip("."), nargs=argparse.REMAINDER)
                continue
            action = "append" if option.endswith("*") else "store"
            tool.add_argument(f"--{option.rstrip('?*')}", action=action, required=option[-1] != "?")
    return parser


def main() -> None:
    arguments = vars(_parser().parse_args())
    tool = arguments.pop("tool")
    try:
        if tool == "run":
            sys.exit(supervise.run(**arguments))
        _TOOLS[tool][0](**arguments)
    except (files.Failure, OSError, subprocess.CalledProcessError) as problem:
        sys.exit(f"jaxbuild: error: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
