"""One list of commands and settings, from which both formats are rendered."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jaxbuild import scripts, text
from jaxbuild.container import images
from jaxbuild.container.choosing import Selection
from jaxbuild.plan import environment, install
from jaxbuild.plan.model import Change
from jaxbuild.release import table

CONTEXT = "jaxbuild-files"  # beside the definition
DEFAULT_NAMES = {"docker": "Dockerfile", "apptainer": "jax.def"}
_COPIED = "/opt/jaxbuild-files"
_ENV = "/opt/jax"
_PYTHON = f"{_ENV}/bin/python"
_PLATFORMS = {"x86_64": "amd64", "aarch64": "arm64"}
_INSTALL_PACKAGES = {
    "apt": "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes "
    "--no-install-recommends ca-certificates {} && rm -rf /var/lib/apt/lists/*",
    "dnf": "dnf install --assumeyes ca-certificates {} && dnf clean all",
}


@dataclass(frozen=True)
class Definition:
    selection: Selection
    format: str
    arch: str
    path: str = ""  # where it is to be saved
    requirements: bool = False  # whether the context has the user's requirements.txt
    environment: bool = False  # and environment.yaml
    wheels: Sequence[str] = ()  # names of a source build's, in the context

    @property
    def is_local_image(self) -> bool:
        return self.selection.base.image.startswith("/")

    @property
    def uses_conda(self) -> bool:
        from_conda = self.environment or self.selection.verdict.offer.route == "conda"
        return from_conda or not self.selection.has_system_python

    @property
    def host_driver(self) -> str:
        offer = self.selection.verdict.offer
        return table.toolkit(offer.toolkit).driver if offer.cuda else ""

    @property
    def _site_packages(self) -> str:
        return f"{_ENV}/lib/python{self.selection.python}/site-packages"

    @property
    def _cuda_root(self) -> str:
        offer = self.selection.verdict.offer
        if self.selection.base.cuda:
            return str(images.data()["nvidia"]["root"])
        if offer.route == "conda" or not offer.cuda:
            return _ENV
        return environment.nvcc_from_wheels(offer.cuda, self._site_packages)

    def env(self) -> list[Change]:
        offer = self.selection.verdict.offer
        # Apptainer mounts the home, and with it the packages in ~/.local.
        values = {"PYTHONNOUSERSITE": "1"}
        folders = []
        if offer.cuda:
            values["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={self._cuda_root}"
            # Named backends must start: a run without the GPU fails, and does not fall back.
            values["JAX_PLATFORMS"] = "cuda,cpu"
            values |= {"NVIDIA_VISIBLE_DEVICES": "all"}
            values |= {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
            if self.selection.base.cuda:
                folders = [f"{self._cuda_root}/extras/CUPTI/lib64"]
            elif offer.route != "conda":
                folders = install.library_folders(offer.cuda, self._site_packages)
        return [
            Change("prepend", "PATH", f"{_ENV}/bin"),
            *([Change("prepend", "LD_LIBRARY_PATH", ":".join(folders))] if folders else []),
            *(Change("set", name, value) for name, value in values.items()),
        ]

    def _system_packages(self, packages: Sequence[str], unless: str) -> str:
        line = _INSTALL_PACKAGES[self.selection.base.system.manager].format(" ".join(packages))
        return f"{unless} || {{ {' '.join(line.split())}; }}".replace(" && ", " \\\n    && ")

    def _conda(self) -> list[str]:
        verdict, abi = self.selection.verdict, self.selection.python
        packages = [f"python={abi.removesuffix('t')}", *["python-freethreading"] * (abi[-1] == "t")]
        packages = list(verdict.requirements) if verdict.offer.route == "conda" else packages
        options = ["--yes", "--root-prefix=/opt/micromamba", f"--prefix={_ENV}"]
        channel = ["--override-channels", "--channel=conda-forge"]
        # No GPU is seen while an image is built.
        micromamba = ["micromamba"]
        if verdict.offer.cuda and (self.environment or verdict.offer.route == "conda"):
            micromamba = ["env", f"CONDA_OVERRIDE_CUDA={verdict.offer.toolkit}", *micromamba]
        commands = [[*micromamba, "create", *options, f"--file={_COPIED}/environment.yaml"]]
        commands = commands if self.environment else []
        # After the user's file, so that this Python is what stays.
        verb = "install" if self.environment else "create"
        commands.append([*micromamba, verb, *options, *channel, *packages, "pip"])
        certificates = "[ -e /etc/ssl/certs/ca-certificates.crt ] || [ -d /etc/pki/tls ]"
        together = " \\\n  && ".join([*map(_line, commands), "rm -rf /opt/micromamba"])
        return [self._system_packages([], certificates), together]

    def commands(self) -> list[str]:
        """Lines for sh."""
        verdict, abi = self.selection.verdict, self.selection.python
        offer, python = verdict.offer, f"python{abi}"
        if self.uses_conda:
            lines = self._conda()
        else:
            is_there = f"{python} -c 'import ensurepip' 2>/dev/null"
            lines = [self._system_packages(self.selection.base.system.pythons[abi], is_there)]
            lines.append(f"{python} -m venv {_ENV}")
        wanted = [f"{_COPIED}/{name}" for name in self.wheels]
        wanted += [f"--find-links={offer.find_links}"] if offer.find_links else []
        wanted += [f"jax=={offer.version}"] if offer.route == "conda" else verdict.requirements
        # In one command with JAX, so that pip refuses what would replace it.
        wanted += [f"--requirement={_COPIED}/requirements.txt"] * self.requirements
        if offer.route != "conda" or self.requirements:
            pip = [_PYTHON, "-m", "pip", "install", "--no-cache-dir", *install.only_binary()]
            lines.append(_line([*pip, *wanted]))
        if offer.cuda:
            root = self._cuda_root
            lines.append(
                f"test -x {root}/bin/ptxas \\\n  && ls {root}/nvvm/libdevice/libdevice*.bc"
            )
        check = "import jax; assert jax.jit(lambda x: x + 1)(1) == 2"
        return [*lines, f"JAX_PLATFORMS=cpu {_PYTHON} -c '{check}'"]

    def usage(self) -> Mapping[str, str]:
        """The commands that build and run it, from the definition's folder."""
        offer = self.selection.verdict.offer
        name = f"{offer.version}-{f'cuda{offer.cuda}' if offer.cuda else 'cpu'}"
        file = posixpath.basename(self.path) or DEFAULT_NAMES[self.format]
        show = ["python", "-c", "import jax; print(jax.devices())"]
        if self.format == "docker":
            platform = f"--platform=linux/{_PLATFORMS.get(self.arch, self.arch)}"
            build = ["docker", "build", platform, f"--file={file}", f"--tag=jax:{name}", "."]
            run = ["docker", "run", "--rm", *["--gpus", "all"] * bool(offer.cuda), f"jax:{name}"]
        else:
            build = ["apptainer", "build", "--fakeroot", f"jax-{name}.sif", file]
            run = ["apptainer", "exec", *["--nv"] * bool(offer.cuda), f"jax-{name}.sif"]
        return {"build": shlex.join(build), "run": shlex.join([*run, *show])}

    def render(self) -> str:
        has_context = self.requirements or self.environment or self.wheels
        return scripts.render(
            f"{self.format}.j2",
            definition=self,
            context=CONTEXT if has_context else "",
            copied=_COPIED,
            micromamba=images.data()["micromamba"] if self.uses_conda else "",
        )


def _line(words: Sequence[str]) -> str:
    return text.shell_line(words, indent=2, width=92)
