"""One request, from when it is sent until its reply."""

import base64
import inspect
from collections.abc import Callable, Iterator
from typing import Generic, TypeAlias, TypeVar, cast

from . import wire
from ._connection import ENDED, Connection
from ._errors import ServerError, error_of
from ._inbox import Message
from ._values import Chunk

R = TypeVar("R")

Callback: TypeAlias = Callable[[bytes], object]


class Call(Generic[R]):
    """A request that has been sent. If feed is given, the call's input comes from it while the caller waits."""

    def __init__(self, connection: Connection, request: wire.Request[R], feed: Iterator[bytes] | None = None) -> None:
        self.connection = connection
        self.started: wire.Started | None = None
        self._feed = feed
        self._inbox = connection.new_inbox()
        self._unread: list[Message] = []  # output that has no ack yet
        self._reply: Message | None = None
        self.id = connection.request(request.method, request.params, self._inbox)

    async def await_start(self) -> None:
        """Waits until the call has started, or has ended."""
        try:
            while self.started is None and self._reply is None:
                await self._take(None)
        except BaseException:
            await self.abandon()
            raise

    async def read(self, timeout: float | None = None) -> Chunk | None:
        """Returns the next piece of output, or None once the call has ended."""
        while not self._unread and self._reply is None:
            await self._take(timeout)
        if not self._unread:
            return None
        output: wire.Output = self._unread.pop(0)["params"]
        self.connection.notify(wire.ACK.name, self.id)
        return Chunk(output["stream"], base64.b64decode(output["data"]))

    async def finish(self, on_output: Callable[[Chunk], object] | None = None) -> R:
        """Passes the output on, and returns the result. An exception meanwhile cancels the call."""
        try:
            while chunk := await self.read():
                if on_output is not None and inspect.isawaitable(handled := on_output(chunk)):
                    await handled
        except BaseException:
            await self.abandon()
            raise
        return self.result()

    def cancel(self) -> None:
        """Asks the server to stop the call, which still gets a reply."""
        self._feed = None
        if self._reply is None:
            self.connection.notify(wire.CANCEL.name, self.id)

    async def abandon(self) -> None:
        """Cancels the call, and waits for its end, so that the workspace is at rest."""
        self.cancel()
        while await self.read():
            pass

    def result(self) -> R:
        """Returns the result of a call that has ended, or raises its error."""
        assert self._reply is not None
        if self._reply is ENDED:
            hint = "the workspaces keep their changes; open the project again"
            raise ServerError(f"ws serve has ended, with status {self.connection.exit_status}", hint)
        if "error" in self._reply:
            raise error_of(self._reply["error"])
        return cast(R, self._reply["result"])

    async def _take(self, timeout: float | None) -> None:
        """Waits for one message about this call, and acts on it."""
        self.connection.check_owner()
        message = await self._inbox.get(timeout)
        if message is ENDED or message.get("id") == self.id:
            self._reply = message
            self._inbox.put(message)  # for any other thread or task that waits
        elif message.get("method") == "output":
            self._unread.append(message)
        elif message.get("method") == "started":
            self.started = message["params"]
            self._feed_next()
        elif "result" in message:  # the reply to a piece of input; an error instead means that no more is wanted
            self._feed_next()

    def _feed_next(self) -> None:
        if self._feed is None:
            return
        params: wire.InputParams = {"call": self.id}
        if piece := next(self._feed, None):
            params["data"] = base64.b64encode(piece).decode()
        else:
            params["end"] = True
            self._feed = None
        self.connection.request(wire.INPUT.name, params, self._inbox)
