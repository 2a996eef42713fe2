"""`breakpoint()` in a process that has no terminal, and the port that an editor attaches to."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from pathlib import Path
from types import FrameType

from b4tui.core.app.install_command import install_extra
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import Secrets, secret_values
from b4tui.runtime.debugging.tracebacks import app_file

MAX_LOCALS = 30
MAX_VALUE_CHARS = 200
_SEARCHED_CHARS = 10_000


class Debugger:
    """Serves `breakpoint()` from the moment that it is made."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._port: int | None = None
        sys.breakpointhook = self._on_breakpoint

    def listen(self, port: int) -> None:
        os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # It warns of Python's frozen modules.
        try:
            debugpy = import_module("debugpy")
            # Or it would rewrite each Python command, confined ones too, to connect to it.
            debugpy.configure(subProcess=False)
            debugpy.listen(("127.0.0.1", port))
        except ImportError:
            raise B4Error(f"--debug-port needs debugpy. Run: {install_extra('debug')}") from None
        except RuntimeError as error:
            raise B4Error(f"--debug-port {port} cannot be opened: {error}") from None
        finally:
            del os.environ["PYDEVD_DISABLE_FILE_VALIDATION"]
        self._port = port
        sys.breakpointhook = self._on_breakpoint  # debugpy has set its own.

    def _on_breakpoint(self, *_: object, **__: object) -> None:
        if os.environ.get("PYTHONBREAKPOINT") == "0":
            return
        frame = sys._getframe(1)
        if self._port and import_module("debugpy").is_client_connected():
            # `debugpy.breakpoint()` would stop in this method, not in its caller.
            import_module("pydevd").settrace(
                stop_at_frame=frame, trace_only_current_thread=True, patch_multiprocessing=False
            )
        else:
            print(self._report(frame), file=sys.stderr)

    def _report(self, frame: FrameType) -> str:
        code = frame.f_code
        file = app_file(code.co_filename, self._root) or code.co_filename
        advice = (
            f"attach your editor to 127.0.0.1:{self._port}"
            if self._port
            else "start b4tui with --debug-port 5678 and attach your editor"
        )
        lines = [f"breakpoint() at {file}:{frame.f_lineno} in {code.co_name}"]
        names = [name for name in frame.f_locals if not name.startswith("__")][:MAX_LOCALS]
        values = {name: frame.f_locals[name] for name in names}
        shown = {name: _shown(value)[:_SEARCHED_CHARS] for name, value in values.items()}
        # A variable is judged as one of the environment is, by its name and its value.
        texts = {name: value for name, value in values.items() if isinstance(value, str)}
        secrets = Secrets(secret_values(shown | texts) | secret_values(os.environ))
        lines += [f"  {n} = {secrets.mask(text)[:MAX_VALUE_CHARS]}" for n, text in shown.items()]
        return "\n".join([*lines, f"It went on. To stop here, {advice}."])


def _shown(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"
