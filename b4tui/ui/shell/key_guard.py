"""The key guard's former address."""

from b4tui.ui.widgets.key_guard import PRESS_AGAIN, QUIET_S, REPEAT_S, KeyGuard

__all__ = ["PRESS_AGAIN", "QUIET_S", "REPEAT_S", "KeyGuard"]
