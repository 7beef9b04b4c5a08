"""Builds the rehearsal's wheel the way JAX's build.py builds jaxlib's: by Bazel, into dist/."""

import argparse
import glob
import os
import re
import shutil
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--bazel_path", required=True)
parser.add_argument("--bazel_options", action="append", default=[])
parser.add_argument("--compiler", required=True)
parser.add_argument("--cuda_path")
parser.add_argument("--cuda_compute_capabilities", default="")
arguments = parser.parse_args()

defines = {"PYTHON": sys.executable}
if arguments.cuda_path:
    gencode = [
        f"-gencode=arch={code.replace('sm_', 'compute_')},code={code}"
        for code in arguments.cuda_compute_capabilities.split(",")
    ]
    nvcc = os.path.join(arguments.cuda_path, "bin", "nvcc")
    defines.update(cuda="true", NVCC=nvcc, GENCODE="+".join(gencode))
    defines.update(HOST_COMPILER=arguments.compiler)

options = [f"--define={name}={value}" for name, value in defines.items()]
answer = subprocess.check_output([arguments.bazel_path, "--version"]).decode()
if int(re.findall(r"\d+", answer)[0]) >= 7:
    stub = os.path.abspath("stubs/rules_java")
    options += ["--noenable_bzlmod", f"--override_repository=rules_java_builtin={stub}"]
command = [arguments.bazel_path, "build", "--verbose_failures", *options, *arguments.bazel_options]
if subprocess.call([*command, "//:wheel"]) != 0:
    sys.exit("Bazel could not build the rehearsal")

os.makedirs("dist", exist_ok=True)
for path in glob.glob("bazel-bin/*.whl"):
    shutil.copyfile(path, os.path.join("dist", os.path.basename(path)))
