"""The exceptions. Each is a WsError."""

import os
from collections.abc import Sequence
from typing import Any

from . import wire
from ._values import Result


class WsError(Exception):
    """A failure that ws has explained. hint says what to do next, and may be empty.

    If an apply or an undo was stopped, paths names the files in the way, and outcome has every reason.
    """

    def __init__(
        self, message: str, hint: str = "", paths: Sequence[str] = (), outcome: wire.OutcomeReport | None = None
    ) -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.hint = hint
        self.paths = list(paths)
        self.outcome = outcome


class UsageError(WsError):
    """An argument or the configuration is wrong."""


class ConflictError(WsError):
    """Your own edits to paths collide with the workspace's, or the digest that you expected is stale."""


class BlockedError(WsError):
    """A check has failed, or a finding in paths blocks the apply."""


class RunningError(WsError):
    """A command is running in the workspace. Stop it, or pass live=True."""


class NotFoundError(WsError, FileNotFoundError):
    """There is no such file."""


class ServerError(WsError):
    """ws is missing, is of the wrong version, or has ended."""


class CommandError(WsError):
    """A command that was run with check=True has failed, or a command could not be started."""

    def __init__(self, result: Result) -> None:
        detail = result.problem or result.stopped or result.stderr[-2000:].decode(errors="replace").strip()
        super().__init__(f"the command exited with {result.exit_code}: {detail}", "\n".join(result.hints))
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return CommandError, (self.result,)


KINDS = {
    "usage": UsageError,
    "conflict": ConflictError,
    "blocked": BlockedError,
    "running": RunningError,
    "not-found": NotFoundError,
}

FAILED_CALL = -32000


def error_of(error: dict[str, Any]) -> WsError:
    """Converts the error of a reply."""
    if error["code"] != FAILED_CALL:
        return UsageError(error["message"])
    failure: wire.Failure = error["data"]
    paths = [os.fsdecode(path) for path in failure["paths"]]
    return KINDS.get(failure["code"], WsError)(error["message"], failure["hint"], paths, failure.get("outcome"))
