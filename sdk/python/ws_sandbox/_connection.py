"""The ws serve process, and the messages to and from it."""

import base64
import contextlib
import itertools
import json
import logging
import os
import shutil
import subprocess
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import IO, Any, cast

from ._errors import ServerError, UsageError
from ._inbox import Inbox, Message

log = logging.getLogger("ws_sandbox")

# ENDED takes the place of the reply to each call that the server leaves unanswered.
ENDED: Message = {"ended": True}


def to_json(value: object) -> object:
    """Returns a value that json can encode. Names that are not UTF-8 become {"base64": …}."""
    if isinstance(value, str) and value.isascii():
        return value
    if isinstance(value, str | bytes | os.PathLike):
        name = os.fsencode(value)
        try:
            return name.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(name).decode()}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(value: dict[str, Any]) -> object:
    """Turns {"base64": …} back into bytes."""
    return base64.b64decode(value["base64"]) if "base64" in value else value


class Connection:
    """Sends requests from any thread, and puts what comes back for each into that request's inbox."""

    def __init__(self, program: str, directory: str, new_inbox: Callable[[], Inbox]) -> None:
        found = shutil.which(program)
        if found is None:
            raise ServerError(f"{program} is not on PATH", "install ws, or give its path as program=")
        self.new_inbox = new_inbox
        self._server = subprocess.Popen(
            [found, "serve", "-C", directory, "--project", "."],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for this program, which then cancels its own calls
        )
        self._requests = cast(IO[bytes], self._server.stdin)
        self._sending = threading.Lock()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._inboxes: dict[int, Inbox] = {}
        self._has_ended = False
        self._is_inherited = False
        _connections.add(self)
        threading.Thread(target=self._receive, name="ws_sandbox", daemon=True).start()

    def request(self, method: str, params: object, inbox: Inbox) -> int:
        """Sends a request, and returns its id."""
        encoded = json.dumps(to_json(params), allow_nan=False)
        number = self._expect(inbox)
        self._send(f'{{"jsonrpc":"2.0","id":{number},"method":"{method}","params":{encoded}}}')
        return number

    def notify(self, method: str, call: int) -> None:
        """Sends a notification about a call."""
        self._send(f'{{"jsonrpc":"2.0","method":"{method}","params":{{"call":{call}}}}}')

    async def close(self) -> None:
        """Ends the server, and waits until it has stopped its commands and kept their changes."""
        if self._is_inherited:
            return
        inbox = self.new_inbox()
        self._expect(inbox)
        self._server.terminate()
        await inbox.get()

    def disown(self) -> None:
        """Leaves the server to the parent, in a child of os.fork.

        The child's requests would have the same ids as the parent's, and the parent would get their replies. The
        child's copy of the pipe would also keep the server from noticing the parent's death.
        """
        self._is_inherited = True
        with contextlib.suppress(ValueError), open(os.devnull, "wb") as null:  # the pipe may be closed already
            os.dup2(null.fileno(), self._requests.fileno(), inheritable=False)

    def check_owner(self) -> None:
        """Raises UsageError in a child of os.fork."""
        if self._is_inherited:
            raise UsageError("the project was opened by the parent of this process", "open a Project in each process")

    @property
    def exit_status(self) -> int | None:
        return self._server.returncode

    def _expect(self, inbox: Inbox) -> int:
        """Returns a new id, whose messages will go to inbox."""
        self.check_owner()
        with self._lock:
            number = next(self._ids)
            if self._has_ended:
                inbox.put(ENDED)
            else:
                self._inboxes[number] = inbox
        return number

    def _send(self, line: str) -> None:
        self.check_owner()
        # These errors mean that the server has ended, which _receive tells every call.
        with self._sending, contextlib.suppress(BrokenPipeError, ValueError):
            # Ctrl-C can cut a line short. The first newline keeps that line from spoiling the cancel that follows.
            self._requests.write(f"\n{line}\n".encode())
            self._requests.flush()

    def _receive(self) -> None:
        """Delivers the server's messages, in a thread of its own, and then tells every call of the server's end."""
        try:
            with cast(IO[bytes], self._server.stdout) as lines, contextlib.suppress(ValueError):  # a line is cut short
                for line in lines:
                    self._deliver(json.loads(line, object_hook=from_json))
        finally:
            with self._sending, contextlib.suppress(BrokenPipeError):
                self._requests.close()
            self._server.wait()
            with self._lock:
                self._has_ended = True
                for inbox in self._inboxes.values():
                    inbox.put(ENDED)
                self._inboxes.clear()

    def _deliver(self, message: Message) -> None:
        if message.get("method") == "notice":
            log.warning("%s", message["params"]["message"])
            return
        with self._lock:
            if "id" in message:
                inbox = self._inboxes.pop(message["id"], None)
            else:
                inbox = self._inboxes.get(message["params"].get("call"))
        if inbox is not None:
            inbox.put(message)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _disown_all() -> None:
    for connection in _connections:
        connection.disown()


os.register_at_fork(after_in_child=_disown_all)
