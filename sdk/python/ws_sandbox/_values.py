"""What the methods take and return, apart from the types in wire."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

from . import wire

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Content: TypeAlias = str | bytes | Iterable[bytes]

PIECE = 256 << 10  # the most bytes of content in one message


@dataclass(frozen=True)
class Result:
    """How a command ended."""

    exit_code: int
    """128+N after signal N, 124 after a timeout, and 127 if the program was not found."""
    stdout: bytes
    stderr: bytes
    step: int
    """The step that holds the command's changes."""
    stopped: str
    """Why ws ended the command, such as "timeout" or "cancelled"; "" if it ended by itself."""
    problem: str
    """Empty if the command was started, and otherwise the reason."""
    blocked: list[str]
    """The hosts that the command was refused."""
    hints: list[str]
    """What the sandbox withheld, which may be why the command failed."""
    conflicts: list[str]
    """The files in which your later edits collide with the workspace's."""
    usage: wire.Usage


class Chunk(NamedTuple):
    """A piece of a command's output. stream is "stdout" or "stderr"."""

    stream: str
    data: bytes


class Entry(NamedTuple):
    """A name in a directory. kind is "file", "directory", "symlink" or "other"."""

    name: str
    kind: str


def pieces(content: Content) -> Iterator[bytes]:
    """Cuts content into pieces that fit in a message."""
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")
    for part in [content] if isinstance(content, bytes | bytearray | memoryview) else content:
        for start in range(0, len(part), PIECE):
            yield bytes(part[start : start + PIECE])


def names(paths: Path | Iterable[Path]) -> list[wire.Bytes]:
    """Converts one path or several for a message."""
    if isinstance(paths, str | bytes | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def layered(base: wire.Sandbox, top: wire.Sandbox) -> wire.Sandbox:
    """Lays settings over others. Lists and variables add up, so that adding to hide never reveals a file."""
    merged: dict[str, Any] = dict(base)
    for key, value in top.items():
        if value is None:
            continue
        earlier = merged.get(key)
        if isinstance(value, list | tuple | set | frozenset):
            value = [*earlier, *value] if isinstance(earlier, list) else [*value]
        elif isinstance(value, Mapping):
            value = {**earlier, **value} if isinstance(earlier, dict) else {**value}
        if earlier is not None and isinstance(earlier, list | dict) != isinstance(value, list | dict):
            raise TypeError(f"{key} is given as both {earlier!r} and {value!r}")
        merged[key] = value
    return cast(wire.Sandbox, merged)
