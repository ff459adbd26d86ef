"""Project, Workspace and Process: the classes for programs that don't use asyncio.

Each wraps its Async counterpart. That object waits on a BlockingInbox, which blocks the thread, so its coroutines run
to their end in one step and need no event loop.
"""

import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, cast

from . import wire
from ._inbox import BlockingInbox
from ._process import AsyncProcess
from ._project import AsyncProject
from ._values import Chunk, Path
from ._workspace import AsyncWorkspace

A = TypeVar("A")
P = ParamSpec("P")
R = TypeVar("R")
W = TypeVar("W")


def complete(coroutine: Coroutine[Any, Any, R]) -> R:
    """Runs a coroutine that never suspends, and returns its result."""
    try:
        coroutine.send(None)
        coroutine.throw(TypeError("a callback that waits needs AsyncProject"))
    except StopIteration as returned:
        return cast(R, returned.value)
    raise AssertionError("a blocking call has suspended")


class Blocking(Generic[A]):
    """Holds the Async counterpart that does the work."""

    def __init__(self, inner: A) -> None:
        self._inner = inner


def blocking(method: Callable[Concatenate[A, P], Coroutine[Any, Any, R]]) -> Callable[Concatenate[Blocking[A], P], R]:
    """Makes a blocking method with the same parameters and documentation."""
    return wrapping(method, lambda result: result)


def wrapping(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, R]], wrap: Callable[[R], W]
) -> Callable[Concatenate[Blocking[A], P], W]:
    """Makes a blocking method whose result is passed through wrap, as when an AsyncProcess becomes a Process."""

    def call(self: Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(complete(method(self._inner, *args, **kwargs)))

    functools.update_wrapper(call, method)
    return call


class Process(Blocking[AsyncProcess]):
    """A command from start. It pauses while its output goes unread. Leaving "with" stops it."""

    read = blocking(AsyncProcess.read)
    write = blocking(AsyncProcess.write)
    close_stdin = blocking(AsyncProcess.close_stdin)
    signal = blocking(AsyncProcess.signal)
    resize = blocking(AsyncProcess.resize)
    wait = blocking(AsyncProcess.wait)
    stop = blocking(AsyncProcess.stop)

    @property
    def ports(self) -> dict[int, int]:
        """For each published port of the command's, the port on this machine's loopback."""
        return self._inner.ports

    def __iter__(self) -> Iterator[Chunk]:
        while chunk := self.read():
            yield chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        complete(self._inner.__aexit__())


class Workspace(Blocking[AsyncWorkspace]):
    """A named set of pending changes to a project. Any number of threads may use it. See AsyncWorkspace."""

    run = blocking(AsyncWorkspace.run)
    start = wrapping(AsyncWorkspace.start, Process)
    read = blocking(AsyncWorkspace.read)
    write = blocking(AsyncWorkspace.write)
    upload = blocking(AsyncWorkspace.upload)
    download = blocking(AsyncWorkspace.download)
    list = blocking(AsyncWorkspace.list)
    remove = blocking(AsyncWorkspace.remove)
    status = blocking(AsyncWorkspace.status)
    patch = blocking(AsyncWorkspace.patch)
    checkpoint = blocking(AsyncWorkspace.checkpoint)
    rewind = blocking(AsyncWorkspace.rewind)
    apply = blocking(AsyncWorkspace.apply)
    discard = blocking(AsyncWorkspace.discard)

    @property
    def name(self) -> str:
        return self._inner.name

    def fork(self, name: str, **settings: Unpack[wire.Sandbox]) -> "Workspace":
        """Returns a copy under a new name, with this workspace's settings and any more that are given."""
        return Workspace(complete(self._inner.fork(name, **settings)))

    def __repr__(self) -> str:
        return f"<Workspace {self.name}>"


class Project(Blocking[AsyncProject]):
    """A directory that commands run over. settings hold for all of its workspaces. Use "with", or call close."""

    workspaces = blocking(AsyncProject.workspaces)
    undo = blocking(AsyncProject.undo)
    close = blocking(AsyncProject.close)

    def __init__(self, directory: Path = ".", *, program: Path = "ws", **settings: Unpack[wire.Sandbox]) -> None:
        inner = AsyncProject(directory, program=program, **settings)
        inner._new_inbox = BlockingInbox
        super().__init__(complete(inner.open()))

    @property
    def root(self) -> str:
        return self._inner.root

    def workspace(self, name: str = "default", **settings: Unpack[wire.Sandbox]) -> Workspace:
        """Returns a handle on a workspace, and creates nothing."""
        return Workspace(self._inner.workspace(name, **settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
