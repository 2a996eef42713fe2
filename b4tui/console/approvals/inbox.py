from b4tui.console.threads.approval_inbox import Inbox

__all__ = ["Inbox"]
