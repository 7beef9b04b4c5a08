import zipfile

from jaxbuild.runner import wheels


def write_wheel(folder, project, version, requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{project}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        lines = [f"Name: {project}", *(f"Requires-Dist: {line}" for line in requires)]
        wheel.writestr(f"{project}-{version}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path


def sealed(tmp_path, name="wheels"):
    write_wheel(tmp_path / "dist", "jaxlib", "0.6.2")
    wheels.collect(str(tmp_path / "dist"), str(tmp_path / name), ["jaxlib"], "0.6.2")
    return tmp_path / name
