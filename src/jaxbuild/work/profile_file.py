"""Keeps one marked block in ~/.bash_profile, and takes it out again byte for byte."""

import os
import re
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from jaxbuild.errors import JaxbuildError
from jaxbuild.runner.files import write_atomically

FORMAT = 1
_BEGIN, _END = b"# >>> jaxbuild >>>", b"# <<< jaxbuild <<<"
_MARK = re.compile(rb"^(%s|%s)(.*)(?:\n|\Z)" % (_BEGIN, _END), re.M)
_ADDED_NEWLINE = b" newline=added"
# Bash reads only the first of its three login files that exists, so a new one must hand on.
_NEW_FILE = b"""\
# Made by jaxbuild. This file would hide ~/.bash_login and ~/.profile, so it reads them.
if [ -z "${_jaxbuild_handing_on-}" ]; then
  _jaxbuild_handing_on=1
  if [ -r ~/.bash_login ]; then . ~/.bash_login; elif [ -r ~/.profile ]; then . ~/.profile; fi
  unset _jaxbuild_handing_on
fi
"""


@dataclass(frozen=True)
class Parts:
    before: bytes
    block: bytes
    after: bytes

    @property
    def added_newline(self) -> bool:
        return _ADDED_NEWLINE in self.block.partition(b"\n")[0]


def path() -> Path:
    return Path.home() / ".bash_profile"


def split(content: bytes) -> Parts:
    """Around the first block. Any later one, from a careless paste, is dropped."""
    marks = list(_MARK.finditer(content))
    if [mark[1] for mark in marks] != [_BEGIN, _END] * (len(marks) // 2):
        raise JaxbuildError(
            f"{path()} has jaxbuild's marks out of order, so it is not clear where your own lines "
            f"begin. Remove the lines from {_BEGIN.decode()} to {_END.decode()} by hand."
        )
    if not marks:
        return Parts(content, b"", b"")
    number = re.search(rb"format=(\d+)", marks[0][2])
    if number and int(number[1]) > FORMAT:
        raise JaxbuildError(f"A later jaxbuild wrote the block in {path()}; use that one.")
    ends, begins = marks[1::2], [*(mark.start() for mark in marks[2::2]), len(content)]
    after = b"".join(content[end.end() : begin] for end, begin in zip(ends, begins, strict=True))
    return Parts(content[: marks[0].start()], content[marks[0].start() : marks[1].end()], after)


def with_block(content: bytes | None, snippet: str) -> bytes:
    """`content` is None for a file that does not exist."""
    parts = split(_NEW_FILE if content is None else content)
    before, added_newline = parts.before, parts.added_newline
    if before and not before.endswith(b"\n"):
        before, added_newline = before + b"\n", True
    header = b"%s format=%d%s\n" % (_BEGIN, FORMAT, _ADDED_NEWLINE * added_newline)
    advice = b"# `jaxbuild profile --install` replaces these lines, and --remove takes them out.\n"
    return before + header + advice + snippet.encode() + _END + b"\n" + parts.after


def without_block(content: bytes) -> bytes | None:
    """None if all that is left is what jaxbuild began the file with."""
    parts = split(content)
    is_last = parts.added_newline and not parts.after
    rest = parts.before.removesuffix(b"\n") if is_last else parts.before + parts.after
    return None if rest == _NEW_FILE else rest


def read() -> bytes | None:
    try:
        return path().read_bytes()
    except FileNotFoundError:
        return None


def uses(folder: str) -> bool:
    content = read() or b""
    return _BEGIN in content and os.fsencode(f"{folder}/") in content


def replace(old: bytes | None, new: bytes | None) -> Path | None:
    """Write through any symbolic link. Return the backup, if the old file had the user's lines."""
    target = path().resolve()
    if old is not None and not target.stat().st_mode & 0o200:
        raise JaxbuildError(f"{target} is read-only. Add the output of `jaxbuild profile` by hand.")
    try:
        backup = _back_up(old, target) if old and without_block(old) else None
        if new is None:
            target.unlink()
        else:
            write_atomically(str(target), new)
    except OSError as problem:
        raise JaxbuildError(
            f"Cannot write {target}: {problem.strerror}. It is unchanged."
        ) from None
    return backup


def _back_up(content: bytes, target: Path) -> Path:
    """One backup for each state of the user's own lines; an earlier one is never overwritten."""
    for number in count():
        backup = path().with_name(f".bash_profile.jaxbuild-backup{f'-{number}' * bool(number)}")
        if not os.path.lexists(backup):
            backup.touch(0o600)
            try:
                backup.write_bytes(content)
            except OSError:
                backup.unlink()
                raise
            shutil.copymode(target, backup)
            break
        if backup.is_file() and backup.read_bytes() in (content, without_block(content)):
            break
    return backup
