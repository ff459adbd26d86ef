"""A workspace: its commands, its files and its changes."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol, TypeVar, Unpack

from . import wire
from ._call import Call, Callback
from ._connection import Connection
from ._errors import CommandError, UsageError
from ._process import AsyncProcess, collect
from ._values import Content, Entry, Path, Result, layered, names, pieces

R = TypeVar("R")


class Named(Protocol):
    """A Workspace or an AsyncWorkspace."""

    @property
    def name(self) -> str: ...


def selected(paths: Path | Iterable[Path] | None) -> list[wire.Bytes]:
    """Converts the paths that a report is limited to. The server takes an empty list for all paths."""
    if paths is None:
        return []
    if listed := names(paths):
        return listed
    raise UsageError("the list of paths is empty; to take all changes, leave it out")


class AsyncWorkspace:
    """A named set of pending changes to a project. It exists from its first command or write.

    A relative path starts where commands start. settings are the keys of Sandbox, such as timeout, env, net and image.
    """

    def __init__(self, connection: Connection, name: str, settings: wire.Sandbox) -> None:
        self.name = name
        self._connection = connection
        self._settings = settings

    def __repr__(self) -> str:
        return f"<AsyncWorkspace {self.name}>"

    async def run(
        self,
        command: str | bytes | Sequence[Path],
        *,
        cwd: Path = "",
        stdin: Content | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
        capture: bool = True,
        check: bool = False,
        **settings: Unpack[wire.Sandbox],
    ) -> Result:
        """Runs a command, and makes its changes a step. A string is a script, and a list is arguments.

        The callbacks get the output as it comes. With capture=False the result holds none of it. With check=True a
        command that fails raises CommandError. Any exception meanwhile stops the command, and keeps its changes.
        """
        params = self._command(command, cwd, settings)
        params["input"] = stdin is not None
        call = Call(self._connection, wire.RUN(params), None if stdin is None else pieces(stdin))
        result = await collect(call, on_stdout, on_stderr, capture)
        if check and result.exit_code != 0:
            raise CommandError(result)
        return result

    async def start(
        self,
        command: str | bytes | Sequence[Path],
        *,
        cwd: Path = "",
        terminal: bool | tuple[int, int] = False,
        publish: Iterable[int] | Mapping[int, int] = (),
        output: bool = True,
        **settings: Unpack[wire.Sandbox],
    ) -> AsyncProcess:
        """Starts a command, which has no time limit unless one is set.

        terminal is True, or (rows, columns). publish lists ports of the command's, each of which gets a free port on
        this machine, or maps each to a port that you choose. With output=False, the output is thrown away.
        """
        params = self._command(command, cwd, settings)
        params["input"] = True
        params["lasting"] = True
        params["no_output"] = not output
        ports = publish if isinstance(publish, Mapping) else dict.fromkeys(publish, 0)
        params["publish"] = [{"port": port, "host_port": host_port} for port, host_port in ports.items()]
        if terminal:
            rows, columns = terminal if isinstance(terminal, tuple) else (24, 80)
            params["terminal"] = {"rows": rows, "columns": columns}
        call = Call(self._connection, wire.RUN(params))
        await call.await_start()
        if call.started is None:
            raise CommandError(await collect(call, None, None, capture=True))
        return AsyncProcess(call, call.started)

    async def read(self, path: Path) -> bytes:
        """Returns a file's content, or raises NotFoundError."""
        return await self._output(wire.READ(self._file(path)))

    async def write(self, path: Path, content: Content, *, mode: int | None = None) -> int:
        """Creates or replaces a file, with its directories, and returns the step. It writes all or nothing."""
        params: wire.WriteParams = {**self._file(path), "mode": mode}
        return (await Call(self._connection, wire.WRITE(params), pieces(content)).finish())["step"]

    async def upload(self, local: Path, path: Path) -> int:
        """Copies a real file of any size into the workspace, with its permissions, and returns the step."""
        return (await self._ask(wire.UPLOAD({**self._file(path), "from": os.path.abspath(local)})))["step"]

    async def download(self, path: Path, local: Path) -> None:
        """Copies a file of any size out of the workspace, to a real file."""
        await self._ask(wire.DOWNLOAD({**self._file(path), "to": os.path.abspath(local)}))

    async def list(self, path: Path = ".") -> Sequence[Entry]:
        """Returns the entries of a directory, sorted by name."""
        listed = await self._ask(wire.LIST(self._file(path)))
        return [Entry(os.fsdecode(entry["name"]), entry["kind"]) for entry in listed["entries"]]

    async def remove(self, path: Path, *, recursive: bool = False) -> int:
        """Deletes a file or an empty directory, or with recursive any directory. Returns the step."""
        return (await self._ask(wire.REMOVE({**self._file(path), "recursive": recursive})))["step"]

    async def status(self, paths: Path | Iterable[Path] | None = None) -> wire.StatusReport:
        """Returns the pending changes and their findings, as ws status --json prints them."""
        return await self._ask(wire.STATUS({"workspace": self.name, "paths": selected(paths)}))

    async def patch(
        self,
        paths: Path | Iterable[Path] | None = None,
        *,
        since: Named | str | int | None = None,
        no_ignored: bool = False,
    ) -> bytes:
        """Returns the changes for git apply: all of them, or those since another workspace or a step of this one."""
        params: wire.PatchParams = {"workspace": self.name, "paths": selected(paths), "no_ignored": no_ignored}
        if isinstance(since, int):
            params["since_step"] = since
        elif since is not None:
            params["since"] = since if isinstance(since, str) else since.name
        return await self._output(wire.PATCH(params))

    async def checkpoint(self, label: str = "") -> int:
        """Seals what running commands have changed, and returns the step that rewind needs to come back here."""
        return (await self._ask(wire.CHECKPOINT({"workspace": self.name, "label": label})))["step"]

    async def rewind(self, step: int, *, live: bool = False) -> None:
        """Goes back to just after a step. With live, running commands go on, and see the result."""
        await self._ask(wire.REWIND({"workspace": self.name, "step": step, "live": live}))

    async def fork(self, name: str, **settings: Unpack[wire.Sandbox]) -> "AsyncWorkspace":
        """Returns a copy under a new name, with this workspace's settings and any more that are given."""
        await self._ask(wire.FORK({"workspace": self.name, "name": name}))
        return AsyncWorkspace(self._connection, name, layered(self._settings, settings))

    async def apply(
        self,
        paths: Path | Iterable[Path] | None = None,
        *,
        expect: str = "",
        prefer: Literal["mine", "workspace"] | None = None,
        allow: Iterable[str] = (),
        dry_run: bool = False,
        outside: bool = False,
        no_verify: bool = False,
        no_ignored: bool = False,
        live: bool = False,
    ) -> wire.OutcomeReport:
        """Makes the changes real, all or none. The options are the flags of ws apply.

        It raises ConflictError or BlockedError, whose paths name the files in the way.
        """
        params: wire.ApplyParams = {
            "workspace": self.name,
            "paths": None if paths is None else names(paths),
            "expect": expect,
            "prefer": prefer or "",
            "allow": [*allow],
            "dry_run": dry_run,
            "outside": outside,
            "no_verify": no_verify,
            "no_ignored": no_ignored,
            "live": live,
        }
        return await self._ask(wire.APPLY(params))

    async def discard(
        self, paths: Path | Iterable[Path] | None = None, *, purge: bool = False, live: bool = False
    ) -> wire.Discarded:
        """Drops pending changes. The project's undo brings them back, unless purge has freed their space."""
        chosen = None if paths is None else names(paths)
        return await self._ask(wire.DISCARD({"workspace": self.name, "paths": chosen, "purge": purge, "live": live}))

    def _command(self, command: str | bytes | Sequence[Path], cwd: Path, settings: wire.Sandbox) -> wire.RunParams:
        sandbox = layered(self._settings, settings)
        params: wire.RunParams = {"workspace": self.name, "sandbox": sandbox, "cwd": os.fspath(cwd)}
        if isinstance(command, str | bytes):
            params["script"] = command
        else:
            params["argv"] = names(command)
        return params

    def _file(self, path: Path) -> wire.FileParams:
        return {"workspace": self.name, "sandbox": self._settings, "path": os.fspath(path)}

    async def _ask(self, request: wire.Request[R]) -> R:
        return await Call(self._connection, request).finish()

    async def _output(self, request: wire.Request[wire.Nothing]) -> bytes:
        content = io.BytesIO()
        await Call(self._connection, request).finish(lambda chunk: content.write(chunk.data))
        return content.getvalue()
