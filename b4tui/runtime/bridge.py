"""The bridge: evaluates an app as the runtime would, and reports it without serving it."""

from __future__ import annotations

from b4tui.runtime.control import Control

if __name__ == "__main__":
    control = Control()
    control.load(control.receive())
