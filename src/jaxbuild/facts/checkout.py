"""Works out which sources a build will use, and what they say about themselves."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from jaxbuild import host
from jaxbuild.diagnosis import explain
from jaxbuild.errors import BadInput, JaxbuildError
from jaxbuild.facts.model import Checkout
from jaxbuild.recipe import expand
from jaxbuild.recipe.schema import Source
from jaxbuild.release import table
from jaxbuild.release.model import Release
from jaxbuild.release.reading import read_release
from jaxbuild.runner import source as trees
from jaxbuild.runner.files import sha256
from jaxbuild.runner.redaction import redact


def is_url(source: str) -> bool:
    return not os.path.exists(source) and bool(re.match(r"\w[\w+]*://|[\w.-]+@[\w.-]+:", source))


def _git_remote(*arguments: str, timeout: float) -> tuple[bool, str]:
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    answer = host.run(["git", *arguments], env=env, timeout=timeout)
    succeeded = answer.returncode == 0
    return succeeded, answer.stdout if succeeded else redact(answer.stderr.strip())


def of_tag(url: str, release: Release, *, ask: bool, proxy: str) -> Checkout:
    """A known release, to be cloned. A mirror or fork may have the tag at another commit."""
    commit = release.commit
    if ask:
        names = (f"refs/tags/{release.tag}", f"refs/tags/{release.tag}^{{}}")
        answered, lines = _git_remote(*_via(proxy), "ls-remote", "--", url, *names, timeout=30)
        if answered and not lines:
            raise JaxbuildError(f"{redact(url)} has no tag {release.tag}; name a --ref instead.")
        # With no answer the stored wheels may still do; if not, the clone reports it.
        commit = lines.split()[-2] if answered else commit
    return Checkout(release, redact(url), commit, ref=release.tag)


def _via(proxy: str) -> tuple[str, ...]:
    return ("-c", f"http.proxy={proxy}") if proxy else ()


def of_remote(url: str, ref: str, cache: str, *, proxy: str) -> Checkout:
    """Any other ref has to be fetched before anything can be planned."""
    origin = redact(url)
    repository = f"{cache}/{_digest(origin, ref)}.git"
    os.makedirs(repository, exist_ok=True)
    trees.git(repository, "init", "--bare", "--quiet")
    fetch = ("fetch", "--quiet", "--depth=1", "--force", "--", url, f"{ref}:refs/jaxbuild/wanted")
    fetched, output = _git_remote("--git-dir", repository, *_via(proxy), *fetch, timeout=1800)
    if not fetched:
        raise JaxbuildError(f"Could not fetch {ref} from {origin}:\n{output}", explain(output))
    return replace(of_ref(repository, "refs/jaxbuild/wanted"), origin=origin, ref=ref)


def of_ref(folder: str, ref: str) -> Checkout:
    commit = trees.resolve(folder, ref)
    if not commit:
        raise BadInput(f"{folder} is not a git repository that has {ref}.")

    def read(path: str) -> str:
        return (trees.git(folder, "show", f"{commit}:{path}") or b"").decode(errors="replace")

    return Checkout(_release(folder, read), folder, commit, ref=ref, folder=folder)


def of_folder(folder: str, version: str) -> Checkout:
    """The files as they are; but the tag of `version`, if they are of another release."""
    if not os.path.isdir(folder):
        raise BadInput(f"--source {folder} is neither a folder nor a git URL.")
    tag = tag_of(version) if version else "HEAD"
    if trees.git(folder, "rev-parse", "--is-bare-repository") == b"true\n":
        return of_ref(folder, tag)

    def read(path: str) -> str:
        file = Path(folder, path)
        return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""

    release = _release(folder, read)
    if version and release.version != version:
        if trees.resolve(folder, tag):
            return of_ref(folder, tag)
        raise BadInput(
            f"{folder} holds jaxlib {release.version}, not {version}, and has no tag {tag}. "
            "Leave out --jax to build it as it is."
        )
    commit, changes = _state(folder)
    return Checkout(release, folder, commit, folder=folder, changes=changes)


def tag_of(version: str) -> str:
    release = table.find(version)
    return release.tag if release else f"jax-v{version}"


def _release(folder: str, read: Callable[[str], str]) -> Release:
    release = read_release(read)
    if not release:
        raise BadInput(
            f"{folder} is not a JAX checkout: it needs build/build.py and jax/version.py. "
            "(jax's sdist has no build files; use a git tag or its archive.)"
        )
    return release


def _digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]


def _state(folder: str) -> tuple[str, str]:
    """The commit, and a digest of all that differs from it."""
    commit = trees.resolve(folder, "HEAD") or ""
    paths = trees.input_files(folder)
    if commit:
        status = trees.git(folder, "status", "--porcelain", "-z", "--no-renames", "-uall") or b""
        changed = {os.fsdecode(entry[3:]) for entry in status.split(b"\0") if entry}
        paths = sorted(filter(trees.is_input, changed))
    contents = [f"{path} {_content(os.path.join(folder, path))}" for path in paths]
    return commit, _digest(*contents) if contents else ""


def _content(path: str) -> str:
    if os.path.islink(path):
        return os.readlink(path)
    return sha256(path) if os.path.isfile(path) else "absent"


def with_additions(checkout: Checkout, source: Source, env: Mapping[str, str]) -> Checkout:
    """Add the recipe's patches and local XLA, each with a digest of what it is now."""
    patches = [expand.at_site(patch, env) or patch for patch in source.patches]
    xla = expand.at_site(source.xla, env) or source.xla
    missing = [f"source.patches: {p} is not a file." for p in patches if not os.path.isfile(p)]
    if xla and not os.path.isdir(xla):
        missing.append(f"source.xla: {xla} is not a folder.")
    if missing:
        raise BadInput("\n".join(missing))
    return replace(
        checkout,
        patches={patch: sha256(patch) for patch in patches},
        xla=xla,
        xla_digest=_digest(*_state(xla)) if xla else "",
    )
