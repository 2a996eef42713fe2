"""The macOS engine: a Seatbelt profile, applied by the system's own `sandbox-exec`."""

from __future__ import annotations

from b4tui.sdk.backends.boundary.reach import Boundary

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

# A later rule beats an earlier one.
_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local unix-socket (subpath (param "PRIVATE"))))
(allow network-outbound (remote unix-socket (subpath (param "PRIVATE"))))
"""
_NETWORK = """
(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))
"""


def wrap(arguments: list[str], boundary: Boundary) -> list[str]:
    """The confined command. Paths are parameters, so that none is read as the profile."""
    rules, parameters = [_BASE], [f"-DPRIVATE={boundary.private}"]
    for kind, operations, paths in (
        ("READ", "file-read*", boundary.read),
        ("WRITE", "file-read* file-write*", boundary.writable),
    ):
        for index, path in enumerate(paths):
            parameters.append(f"-D{kind}{index}={path}")
            rules.append(f'(allow {operations} (subpath (param "{kind}{index}")))')
    # A granted folder that became a link would take the next boot's grant elsewhere.
    rules += [
        f'(deny file-write-unlink (literal (param "WRITE{index}")))'
        for index in range(len(boundary.writable))
    ]
    if boundary.network:
        rules.append(_NETWORK)
    rules += [f'(deny network-outbound (remote ip "*:{p:d}"))' for p in boundary.closed_ports]
    return [SANDBOX_EXEC, "-p", "\n".join(rules), *parameters, "--", *arguments]
