"""A project, and the server that works on it."""

import os
from collections.abc import Callable
from typing import Literal, Self, Unpack

from . import wire
from ._call import Call
from ._connection import Connection
from ._errors import ServerError, UsageError
from ._inbox import AsyncioInbox, Inbox
from ._values import Path, layered
from ._workspace import AsyncWorkspace

EXIT_USAGE = 2  # the exit status of a ws that is too old to know "serve"


class AsyncProject:
    """A directory that commands run over, for "async with". settings hold for all of its workspaces."""

    def __init__(self, directory: Path = ".", *, program: Path = "ws", **settings: Unpack[wire.Sandbox]) -> None:
        self.root = os.path.abspath(os.fsdecode(directory))
        self._program = os.fsdecode(program)
        self._settings = layered({}, settings)
        self._new_inbox: Callable[[], Inbox] = AsyncioInbox
        self._opened: Connection | None = None

    async def open(self) -> Self:
        """Starts the server. It raises ServerError if ws is missing, or is of the wrong version."""
        if self._opened is None:
            self._opened = Connection(self._program, self.root, self._new_inbox)
            try:
                await self._greet()
            except BaseException:
                await self.close()
                raise
        return self

    async def close(self) -> None:
        """Stops the commands that still run. The workspaces keep their changes."""
        connection, self._opened = self._opened, None
        if connection is not None:
            await connection.close()

    def workspace(self, name: str = "default", **settings: Unpack[wire.Sandbox]) -> AsyncWorkspace:
        """Returns a handle on a workspace, and creates nothing."""
        return AsyncWorkspace(self._connection, name, layered(self._settings, settings))

    async def workspaces(self) -> list[str]:
        """Returns the names of the workspaces that exist."""
        return (await Call(self._connection, wire.WORKSPACES({})).finish())["names"]

    async def undo(
        self, workspace: str = "", *, prefer: Literal["mine", "workspace"] | None = None, live: bool = False
    ) -> wire.UndoResult:
        """Takes back the latest apply, discard or rewind, of any workspace or of the one named."""
        params: wire.UndoParams = {"workspace": workspace, "prefer": prefer or "", "live": live}
        return await Call(self._connection, wire.UNDO(params)).finish()

    @property
    def _connection(self) -> Connection:
        if self._opened is None:
            raise UsageError("the project is not open", 'use it inside "with" or "async with"')
        return self._opened

    async def _greet(self) -> None:
        too_old = ServerError(f"{self._program} is too old for this ws_sandbox", "upgrade ws")
        try:
            hello = await Call(self._connection, wire.HELLO({})).finish()
        except ServerError:
            if self._connection.exit_status == EXIT_USAGE:
                raise too_old from None
            raise
        if hello["protocol"] > wire.PROTOCOL:
            raise ServerError(f"ws {hello['version']} is too new for this ws_sandbox", "upgrade ws_sandbox")
        if (hello["protocol"], hello["revision"]) < (wire.PROTOCOL, wire.REVISION):
            raise too_old
        self.root = os.fsdecode(hello["project"])

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()
