"""Providers for `sandbox.provider`, which give each thread a machine of its own."""

from b4tui.sdk.sandbox.bubblewrap import BubblewrapSandbox
from b4tui.sdk.sandbox.docker import DockerSandbox
from b4tui.sdk.sandbox.provider import (
    TIMED_OUT,
    WORKSPACE,
    FileEntry,
    Preflight,
    SandboxFiles,
    SandboxHandle,
    SandboxPolicy,
    SandboxProvider,
    SandboxUnavailableError,
    Seed,
    SeedFile,
    SeedLink,
)

__all__ = [
    "TIMED_OUT",
    "WORKSPACE",
    "BubblewrapSandbox",
    "DockerSandbox",
    "FileEntry",
    "Preflight",
    "SandboxFiles",
    "SandboxHandle",
    "SandboxPolicy",
    "SandboxProvider",
    "SandboxUnavailableError",
    "Seed",
    "SeedFile",
    "SeedLink",
]
