"""--help and a dry run, beside EasyBuild's."""

from functools import partial

from benchmarks import table, timing

EASYCONFIG = "jax-0.7.0-gfbf-2025a-CUDA-12.8.0.eb"


def _on_a_laptop(bench):
    """With Lmod, which EasyBuild needs, but no modules and no site."""
    folder = bench.folder()
    user = bench.user(folder)
    for name in ("SYSTEMNAME", "SCRATCH_alpha", "PROJECT_alpha"):
        del user.env[name]
    user.env |= {
        "MODULEPATH": str(folder),
        "TMPDIR": str(folder),
        "EB_PYTHON": str(bench.easybuild.with_name("python")),
        # eb runs Python with -O, whose bytecode neither pip nor Debian writes.
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    return partial(timing.run, user, within=["unshare", "--net"])


def _warm(rounds, sides):
    for side in sides.values():
        side()
    return timing.in_turn(rounds, sides)


def help_text(bench):
    run = _on_a_laptop(bench)
    sides = {
        "jaxbuild --help": lambda: run(bench.jaxbuild, "--help", prints="submit-tests"),
        "eb --help": lambda: run(bench.easybuild, "--help", prints="--robot"),
    }
    ours, theirs = _warm(bench.rounds or 9, sides)
    return [table.times_as_fast("`--help`", ours, "`eb --help`", theirs, at_least=7)]


def dry_run(bench):
    run = _on_a_laptop(bench)
    words = ["from-source", "--recipe", "juwels", "--dry-run"]
    options = [EASYCONFIG, "--dry-run", "--robot"]
    sides = {
        "jaxbuild --dry-run": lambda: run(bench.jaxbuild, *words, prints="#SBATCH --partition="),
        "eb --dry-run": lambda: run(bench.easybuild, *options, prints="(module: jax/0.7.0-"),
    }
    ours, theirs = _warm(bench.rounds or 5, sides)
    work, peer = f"`{' '.join(words)}`", "`eb --dry-run --robot`"
    return [table.times_as_fast(work, ours, peer, theirs, at_least=10)]
