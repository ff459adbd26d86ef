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
from collections.abc import Callable, Mapping
from typing import IO, Any, cast

from ._errors import ServerError
from ._inbox import Inbox, Message

log = logging.getLogger("ws_sandbox")

# ENDED takes the place of the reply to each call that the server leaves unanswered.
ENDED: Message = {"ended": True}


def to_json(value: object) -> object:
    """Puts bytes, and strings that stand for bytes as os.fsdecode makes them, into base64."""
    if isinstance(value, str) and not value.isascii():
        value = os.fsencode(value)
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(value: dict[str, Any]) -> object:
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
        threading.Thread(target=self._receive, name="ws_sandbox", daemon=True).start()

    def request(self, method: str, params: object, inbox: Inbox) -> int:
        """Sends a request, and returns its id."""
        encoded = json.dumps(to_json(params), allow_nan=False)
        number = self._expect(inbox)
        self._send(f'{{"jsonrpc":"2.0","id":{number},"method":"{method}","params":{encoded}}}\n')
        return number

    def notify(self, method: str, call: int) -> None:
        """Sends a notification about a call."""
        self._send(f'{{"jsonrpc":"2.0","method":"{method}","params":{{"call":{call}}}}}\n')

    async def close(self) -> None:
        """Ends the server, and waits until it has stopped its commands and kept their changes."""
        inbox = self.new_inbox()
        self._expect(inbox)
        self._server.terminate()  # closing its input would not do, since a forked child may hold that open
        await inbox.get()

    @property
    def exit_status(self) -> int | None:
        return self._server.returncode

    def _expect(self, inbox: Inbox) -> int:
        with self._lock:
            number = next(self._ids)
            if self._has_ended:
                inbox.put(ENDED)
            else:
                self._inboxes[number] = inbox
        return number

    def _send(self, line: str) -> None:
        # These errors mean that the server has ended, which _receive tells every call.
        with self._sending, contextlib.suppress(BrokenPipeError, ValueError):
            self._requests.write(line.encode())
            self._requests.flush()

    def _receive(self) -> None:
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
