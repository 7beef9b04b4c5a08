"""The step that proves a build works, where it is meant to work."""

from jaxbuild.build import Build
from jaxbuild.plan import jobs
from jaxbuild.plan.model import Change, Script, Step, tool
from jaxbuild.recipe.schema import Resources

VERIFY_MINUTES = 10


def in_use(build: Build) -> list[Change]:
    """The build's own environment, set to leave the GPU's memory and the home alone."""
    return [
        *build.env,
        Change("set", "XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
        Change("set", "CUDA_CACHE_PATH", f"{build.cache}/cuda"),
    ]


def step(build: Build, request: Resources | None = None) -> Step:
    """With a `request`, it runs as a task of the job that makes it."""
    paths = build.paths
    common = {"env": paths.env, "backend": build.backend, "report": f"{paths.record}/verified.json"}
    if build.is_rehearsal:
        command = tool(paths.python, paths.record, "verify-rehearsal", **common)
    else:
        command = tool(paths.python, paths.record, "verify", version=build.version, **common)
    where = "CPU" if build.backend == "cpu" else "GPU"
    commands = [jobs.srun(request, command) if request else command]
    # Left to itself, JAX falls back to the CPU but says why, which is the message that we want.
    platforms = Change("set" if where == "CPU" else "unset", "JAX_PLATFORMS", "cpu")
    env = [*in_use(build), platforms]
    return Step("verify", f"Compute on the {where}", commands, env, cwd=paths.record)


def script(build: Build, request: Resources | None) -> Script:
    if not request:
        return Script("verify", [step(build)])
    request = jobs.at_most(request, VERIFY_MINUTES)
    name, folder = f"jaxbuild-verify-{build.id}", build.paths.record
    directives = jobs.directives(request, name=name, folder=folder, log="verify.job.log")
    return Script("verify", [step(build, request)], directives)
