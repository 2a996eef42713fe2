"""A child process of any kind, run under a guardian and off the terminal."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from io import FileIO
from pathlib import Path
from typing import IO

from b4tui.core.errors import AppError, B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import Secrets
from b4tui.supervisor.process.waiting import finish

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_OUTPUT_LINE_BYTES = 2**16
TAIL_LINES = 10
_READ_BYTES = 2**12
_LAST_OUTPUT_S = 0.5

OnOutput = Callable[[str, str], None]


@dataclass(frozen=True)
class ChildCommand:
    arguments: Sequence[str]
    folder: Path
    environment: Mapping[str, str]

    def with_arguments(self, *more: str) -> ChildCommand:
        return replace(self, arguments=[*self.arguments, *more])


class ExitedError(B4Error):
    """A child ended unasked."""

    def __init__(self, code: int, last_lines: Sequence[str]) -> None:
        self.cause = (
            f"was ended by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited with code {code}"
        )
        self.code = code
        self.last_lines = last_lines
        super().__init__("\n".join([f"The process {self.cause}.", *last_lines]))


@contextmanager
def masked_faults(secrets: Secrets, doing: str) -> Iterator[None]:
    """Turn the failure of a child that runs app code into an `AppError` with no secret in it."""
    try:
        yield
    except ExitedError as error:
        lines = [f"The process that was {doing} {error.cause}.", *error.last_lines]
        raise AppError(secrets.mask("\n".join(lines))) from None
    except AppError as error:
        raise AppError(secrets.mask(error.message), error.file, error.line) from None
    except B4Error as error:
        raise AppError(secrets.mask(str(error))) from None


class Child:
    """A child process, started at once. Its standard input is a socket for JSON lines, both ways.

    `lock` is a descriptor that stays open until the child's whole tree has ended.
    """

    def __init__(
        self, command: ChildCommand, on_output: OnOutput | None = None, lock: int | None = None
    ) -> None:
        self.command = command
        self._lock = lock
        self._on_output = on_output
        self._mark = f"B4TUI_CHILD_{os.urandom(8).hex()}"
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._messages: asyncio.Queue[JsonObject | None] = asyncio.Queue()
        self._lifeline, guardians_end = socket.socketpair()
        self._control, childs_end = socket.socketpair()
        self._lifeline.setblocking(False)
        self._control.setblocking(False)
        self._pipes: list[int] = []
        self._task = asyncio.create_task(self._run(guardians_end, childs_end))

    @property
    def running(self) -> bool:
        return not self._task.done()

    async def send(self, message: JsonObject) -> None:
        with suppress(OSError):  # It has ended, which `receive` reports.
            line = json.dumps(message).encode() + b"\n"
            await asyncio.get_running_loop().sock_sendall(self._control, line)

    async def receive(self) -> JsonObject:
        """The next message. Raises `ExitedError` once there can be no more."""
        if (message := await self._messages.get()) is None:
            self._messages.put_nowait(None)
            raise await self.wait()
        return message

    async def wait(self) -> ExitedError:
        """How the child ended, once its whole tree has."""
        return ExitedError(await asyncio.shield(self._task), list(self._tail))

    async def stop(self) -> None:
        """End the whole tree. A cancellation takes effect only after that."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        await finish(asyncio.wait([self._task]))

    @property
    def descriptors(self) -> list[int]:
        """Our ends of its sockets and pipes. A keeper uses them to keep the child alive."""
        return [self._lifeline.fileno(), self._control.fileno(), *self._pipes]

    async def let_go(self) -> None:
        """Close our own descriptors, without asking the child to end."""
        self._task.cancel()
        await finish(asyncio.wait([self._task]))

    async def _run(self, lifeline: socket.socket, control: socket.socket) -> int:
        with ExitStack() as cleanup:
            cleanup.callback(self._messages.put_nowait, None)
            cleanup.enter_context(self._lifeline)
            cleanup.enter_context(self._control)
            try:
                with lifeline, control, ExitStack() as given:
                    stdout, childs_stdout = _pipe(cleanup, given)
                    stderr, childs_stderr = _pipe(cleanup, given)
                    ends = (lifeline, control, childs_stdout, childs_stderr)
                    await self._start(*(end.fileno() for end in ends))
            except OSError as error:
                self._tail.append(f"Cannot start a process: {error}")
                return 1
            self._pipes = [stdout.fileno(), stderr.fileno()]
            readers = [
                asyncio.create_task(self._read_messages()),
                asyncio.create_task(self._read_output("stdout", stdout)),
                asyncio.create_task(self._read_output("stderr", stderr)),
            ]
            try:
                code = await self._exit_code(await self._reported_code())
                await asyncio.wait(readers, timeout=_LAST_OUTPUT_S)
            finally:
                for reader in readers:
                    reader.cancel()
                await finish(asyncio.wait(readers))
            return code

    async def _start(self, lifeline: int, stdin: int, stdout: int, stderr: int) -> None:
        guardian = [sys.executable, "-P", "-m", "b4tui.supervisor.process.guardian"]
        spawning = asyncio.to_thread(
            subprocess.Popen,
            [*guardian, str(lifeline), self._mark, *self.command.arguments],
            cwd=self.command.folder,
            env=self.command.environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=[lifeline, *([] if self._lock is None else [self._lock])],
            start_new_session=True,
        )
        self._guardian = await finish(spawning)  # The descriptors stay open until then.

    async def _reported_code(self) -> int | None:
        """The exit code that the guardian reports at the end, or None if the guardian died."""
        report = b""
        with suppress(OSError):
            report = await asyncio.get_running_loop().sock_recv(self._lifeline, 16)
        return int(report) if report else None

    async def _exit_code(self, reported: int | None) -> int:
        if reported is None:
            await asyncio.to_thread(self._end_strays)
        guardians_code = await asyncio.to_thread(self._guardian.wait)
        return guardians_code if reported is None else reported

    def _end_strays(self) -> None:
        """End the tree in place of a guardian that has died."""
        from b4tui.supervisor.process.strays import end_strays

        end_strays(self._guardian.pid, self._mark)

    async def _read_messages(self) -> None:
        reader, writer = await asyncio.open_connection(
            sock=self._control.dup(), limit=MAX_MESSAGE_BYTES
        )
        try:
            while (line := await reader.readline()).endswith(b"\n"):
                self._messages.put_nowait(json.loads(line))
        except ValueError:
            self._tail.append(f"It sent a message that is not JSON or over {MAX_MESSAGE_BYTES} B.")
            self._lifeline.shutdown(socket.SHUT_WR)
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def _read_output(self, source: str, pipe: IO[bytes]) -> None:
        reader = asyncio.StreamReader()
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), pipe
        )
        unfinished = b""
        try:
            while chunk := await reader.read(_READ_BYTES):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                unfinished = unfinished[:MAX_OUTPUT_LINE_BYTES]
                for line in lines:
                    self._emit(source, line)
                await asyncio.sleep(0)  # A flood must leave room for the screen.
            if unfinished:
                self._emit(source, unfinished)
        finally:
            transport.close()

    def _emit(self, source: str, line: bytes) -> None:
        text = line.decode(errors="replace")
        self._tail.append(text)
        if self._on_output:
            self._on_output(source, text)


class ForkedChild(Child):
    """A child that a fork server makes of itself, and guards. It cannot outlast the server."""

    def __init__(self, server: Child, on_output: OnOutput) -> None:
        self._server = server
        super().__init__(server.command, on_output)

    @property
    def descriptors(self) -> list[int]:
        return super().descriptors + self._server.descriptors

    async def let_go(self) -> None:
        await finish(asyncio.gather(super().let_go(), self._server.let_go()))

    async def _start(self, lifeline: int, stdin: int, stdout: int, stderr: int) -> None:
        request = json.dumps({"request": "fork", "mark": self._server._mark}).encode()
        socket.send_fds(self._server._control, [request], [lifeline, stdin, stdout, stderr])

    async def _exit_code(self, reported: int | None) -> int:
        if reported is not None:
            return reported
        ended = await self._server.wait()  # The server died, so its own guardian ends the tree.
        self._tail.extend(ended.last_lines)
        return ended.code


def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """A pipe's reading and writing ends, each of which is closed with its stack."""
    reading, writing = os.pipe()
    return ours.enter_context(FileIO(reading)), theirs.enter_context(FileIO(writing, "w"))
