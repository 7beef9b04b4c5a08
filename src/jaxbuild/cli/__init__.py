"""The command line. Commands parse, call and print; heavy imports wait until one of them runs."""

import os
import signal
import sys
from typing import Any

import click

from jaxbuild.cli import (
    builds,
    compat,
    completion,
    container,
    doctor,
    explain,
    from_source,
    install,
    profile,
    recipes,
    submit_tests,
)
from jaxbuild.cli.options import DEBUG, debug_option
from jaxbuild.errors import JaxbuildError

INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # A closed terminal or a `kill` must wind Bazel down just as Ctrl-C does; nohup still holds.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except Exception as problem:
            if ctx.meta.get(DEBUG):
                raise
            sys.exit(_tell(problem, as_json=ctx.meta.get("json", False)))


def _tell(problem: Exception, *, as_json: bool) -> int:
    from jaxbuild.cli import output

    if isinstance(problem, OSError):
        where = f": {problem.filename}" if problem.filename else ""
        problem = JaxbuildError(f"{problem.strerror or problem}{where}.")
    if not isinstance(problem, JaxbuildError):
        problem = JaxbuildError(f"A bug in jaxbuild: {problem!r}. --debug shows where.")
    output.failure(problem, as_json=as_json)
    return problem.exit_status


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jaxbuild")
@debug_option
def main() -> None:
    """A working GPU JAX on an HPC cluster, without root.

    \b
    jaxbuild compat                        list which JAX works on this machine
    jaxbuild install                       install the best released one, and verify it
    jaxbuild from-source --recipe juwels   build jaxlib and install it with jax
    jaxbuild submit-tests                  run JAX's tests on a GPU partition
    jaxbuild profile --install             have every login shell use it
    """


for _command in (
    compat.compat,
    install.install,
    container.container,
    from_source.from_source,
    submit_tests.submit_tests,
    profile.profile,
    builds.status,
    builds.logs,
    builds.cancel,
    builds.clean,
    builds.verify,
    doctor.doctor,
    explain.explain,
):
    main.add_command(debug_option(_command))
main.add_command(recipes.recipes)
completion.attach(main)
