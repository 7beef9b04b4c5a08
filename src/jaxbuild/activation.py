"""Renders what it takes to use a build, as a shell's snippet or as a module file."""

from jaxbuild import scripts, shells
from jaxbuild.build import Build
from jaxbuild.plan.model import Change

MODULE_FILE_FORMAT = 1
_TEMPLATES = {
    "bash": "profile.sh.j2",
    "zsh": "profile.zsh.j2",
    "fish": "profile.fish.j2",
    "tcsh": "profile.tcsh.j2",
    "lmod": "module.lua.j2",
    "tcl": "module.tcl.j2",
}


def _render(language: str, build: Build, **values: object) -> str:
    spell = shells.SPELLINGS[language]
    return scripts.render(
        _TEMPLATES[language], build=build, spell=spell, variables=shells.variables, **values
    )


def snippet(build: Build, shell: str = "bash", *, at_start_up: bool = False) -> str:
    """`at_start_up`: for the start-up file, which fish and tcsh read in every subshell too."""
    asking = scripts.render("find-modules.sh.j2", modules=build.modules).splitlines()
    lines = [line.strip() for line in asking if not line.lstrip().startswith("#")]
    return _render(shell, build, at_start_up=at_start_up, ask_bash=lines)


def module_file(build: Build, language: str) -> str:
    steps = [
        *(Change("prepend", "MODULEPATH", folder) for folder in build.modules.use),
        *build.modules.load,
        *build.env,
    ]
    return _render(
        language,
        build,
        format=MODULE_FILE_FORMAT,
        steps=list(enumerate(steps, 1)),
        reads_variables=any(shells.variables(change.value) for change in build.env),
    )
