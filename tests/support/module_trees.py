"""Module trees for the real Lmod and Tcl Modules to read.

The installations behind them are fakes: each says its version as the real one does, and no more.
"""

import os
from dataclasses import dataclass
from pathlib import Path

_CUDA_MATH = ("cublas", "cufft", "cusolver", "cusparse")


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def _defines(names, version):
    return "".join(f"#define {n} {v}\n" for n, v in zip(names, version.split("."), strict=True))


@dataclass
class Tree:
    top: Path

    def module(self, path, *lines):
        _write(self.top / path, "\n".join(["#%Module", *lines, ""]))

    def opens(self, level):
        return f"prepend-path MODULEPATH {self.top}/{level}"

    def fake_cuda(self, version, root="", math=""):
        root = self.top / (root or f"sw/cuda-{version}")
        _write(root / "bin/nvcc", f"#!/bin/sh\necho 'Cuda compilation tools, release {version},'")
        for name in ("cudart", "cupti", *_CUDA_MATH):
            folder = self.top / math if math and name in _CUDA_MATH else root
            _write(folder / f"lib64/lib{name}.so", "")
        return root

    def fake_cudnn(self, version):
        root, names = self.top / f"sw/cudnn-{version}", ("MAJOR", "MINOR", "PATCHLEVEL")
        _write(root / "include/cudnn_version.h", _defines([f"CUDNN_{n}" for n in names], version))
        return root

    def fake_nccl(self, version):
        root, names = self.top / f"sw/nccl-{version}", ("MAJOR", "MINOR", "PATCH")
        _write(root / "include/nccl.h", _defines([f"NCCL_{n}" for n in names], version))
        return root

    def fake_rocm(self, version):
        _write(self.top / f"sw/rocm-{version}/.info/version", version)
        return self.top / f"sw/rocm-{version}"

    def fake_gcc(self, version):
        names = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
        program = self.top / f"sw/gcc-{version}/bin/gcc"
        _write(program, f"#!/bin/sh\necho '{_defines(names, version)}'")
        return f"prepend-path PATH {program.parent}"

    def fake_python(self, version):
        program = self.top / f"sw/python-{version}/bin/python3"
        _write(program, f"""#!/bin/sh\necho '{{"path": "{program}", "version": "{version}"}}'""")
        return f"prepend-path PATH {program.parent}"


def log_in(monkeypatch, folder, init):
    """Gives this process a site whose `module` comes from `init`, with modules in Core."""
    _write(folder / "init/bash", init)
    for name in list(os.environ):
        if name.startswith(("BASH_FUNC_", "BASH_ENV", "LMOD", "MODULE", "LOADED", "CUDA", "LD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MODULESHOME", str(folder))
    monkeypatch.setenv("MODULEPATH", str(folder / "Core"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return Tree(folder)
