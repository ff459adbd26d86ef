"""Two ways to wait for a message from the server. Only this differs between Project and AsyncProject."""

import asyncio
import contextlib
import queue
from typing import Any, Protocol, TypeAlias

Message: TypeAlias = dict[str, Any]


class Inbox(Protocol):
    """A queue of messages from the server."""

    def put(self, message: Message) -> None:
        """Adds a message, from any thread."""

    async def get(self, timeout: float | None = None) -> Message:
        """Takes the next message, or raises TimeoutError."""


class BlockingInbox:
    """Blocks the thread, so that a coroutine which waits only for this never suspends."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def put(self, message: Message) -> None:
        self._queue.put(message)

    async def get(self, timeout: float | None = None) -> Message:
        try:
            return self._queue.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None


class AsyncioInbox:
    """Waits in the running event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[Message] = asyncio.Queue()

    def put(self, message: Message) -> None:
        with contextlib.suppress(RuntimeError):  # the loop is closed, so nothing waits
            self._loop.call_soon_threadsafe(self._queue.put_nowait, message)

    async def get(self, timeout: float | None = None) -> Message:
        async with asyncio.timeout(timeout):
            return await self._queue.get()
