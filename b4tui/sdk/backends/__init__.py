"""Where the workspace tools act. A backend is called only once the gates have let a call by."""

from b4tui.sdk.backends.filesystem import FilesystemBackend, LocalFilesystem
from b4tui.sdk.backends.shell import CommandResult, ExecBackend, LocalExec

__all__ = ["CommandResult", "ExecBackend", "FilesystemBackend", "LocalExec", "LocalFilesystem"]
