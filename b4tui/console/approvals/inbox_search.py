from b4tui.console.threads.approval_inbox import WaitingRequest

__all__ = ["WaitingRequest"]
