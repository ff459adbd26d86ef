"""A command that runs while the caller does other things."""

import base64
import io
import os
import signal as signals
from collections.abc import AsyncIterator
from typing import Self

from . import wire
from ._call import Call, Callback
from ._values import Chunk, Content, Result, pieces


async def collect(
    call: Call[wire.RunResult], on_stdout: Callback | None, on_stderr: Callback | None, capture: bool
) -> Result:
    """Waits for a command, and gathers the output that has not been read yet."""
    kept = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
    callbacks = {"stdout": on_stdout, "stderr": on_stderr}

    def handle(chunk: Chunk) -> object:
        if capture:
            kept[chunk.stream].write(chunk.data)
        callback = callbacks[chunk.stream]
        return None if callback is None else callback(chunk.data)

    ended = await call.finish(handle)
    return Result(
        exit_code=ended["exit_code"],
        stdout=kept["stdout"].getvalue(),
        stderr=kept["stderr"].getvalue(),
        step=ended["step"],
        stopped=ended["stopped"],
        problem=ended["problem"],
        blocked=ended["blocked"],
        hints=ended["hints"],
        conflicts=[os.fsdecode(path) for path in ended["conflicts"]],
        usage=ended["usage"],
    )


class AsyncProcess:
    """A command from start. It pauses while its output goes unread. Leaving "async with" stops it."""

    def __init__(self, call: Call[wire.RunResult], started: wire.Started) -> None:
        self._call = call
        self._connection = call.connection
        self.ports = {port["port"]: port["host_port"] for port in started["ports"]}
        """For each published port of the command's, the port on this machine's loopback."""

    async def read(self, timeout: float | None = None) -> Chunk | None:
        """Returns the next piece of output, or None at the end. After timeout seconds it raises TimeoutError."""
        chunk = await self._call.read(timeout)
        if chunk is None:
            self._call.result()  # raises if the output has ended for a failure
        return chunk

    async def write(self, data: Content) -> None:
        """Sends input, and waits until the command has room for it."""
        for piece in pieces(data):
            params: wire.InputParams = {"call": self._call.id, "data": base64.b64encode(piece).decode()}
            await Call(self._connection, wire.INPUT(params)).finish()

    async def close_stdin(self) -> None:
        """Ends the input. On a terminal, that is Ctrl-D."""
        await Call(self._connection, wire.INPUT({"call": self._call.id, "end": True})).finish()

    async def signal(self, signal: int | str) -> None:
        """Sends a signal, such as signal.SIGINT or "SIGINT", to the command's process group."""
        name = signal if isinstance(signal, str) else signals.Signals(signal).name
        await Call(self._connection, wire.SIGNAL({"call": self._call.id, "signal": name})).finish()

    async def resize(self, rows: int, columns: int) -> None:
        """Changes the size of the command's terminal."""
        await Call(self._connection, wire.RESIZE({"call": self._call.id, "rows": rows, "columns": columns})).finish()

    async def wait(
        self, *, on_stdout: Callback | None = None, on_stderr: Callback | None = None, capture: bool = True
    ) -> Result:
        """Waits for the command to end. The result has the output that has not been read yet."""
        return await collect(self._call, on_stdout, on_stderr, capture)

    async def stop(self) -> Result:
        """Kills the command if it still runs, and keeps its changes."""
        self._call.cancel()
        return await self.wait()

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while chunk := await self.read():
            yield chunk

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._call.abandon()
