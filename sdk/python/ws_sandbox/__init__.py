"""Run commands over a project in copy-on-write sandboxes, then review and apply what they did.

Start with Project, or with AsyncProject under asyncio. Both are clients of the ws on PATH.
"""

from ._blocking import Process, Project, Workspace
from ._errors import (
    BlockedError,
    CommandError,
    ConflictError,
    NotFoundError,
    RunningError,
    ServerError,
    UsageError,
    WsError,
)
from ._process import AsyncProcess
from ._project import AsyncProject
from ._values import Chunk, Entry, Result
from ._workspace import AsyncWorkspace
from .wire import Sandbox

__all__ = [
    "AsyncProcess",
    "AsyncProject",
    "AsyncWorkspace",
    "BlockedError",
    "Chunk",
    "CommandError",
    "ConflictError",
    "Entry",
    "NotFoundError",
    "Process",
    "Project",
    "Result",
    "RunningError",
    "Sandbox",
    "ServerError",
    "UsageError",
    "Workspace",
    "WsError",
]
